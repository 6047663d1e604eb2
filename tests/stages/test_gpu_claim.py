import os
import subprocess
import sys

JOB = """
import logging, os, sys
from cotrain.stages.gpu_claim import own_gpus

logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")
with own_gpus(int(sys.argv[1])):
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""


def test_local_jobs_get_gpus_of_their_own_and_a_killed_one_frees_them(tmp_path):
    jobs = []

    def start(count, **variables):
        variables |= {"CUDA_VISIBLE_DEVICES": "4,5,6", "TMPDIR": str(tmp_path)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", JOB, str(count)]
        jobs.append(subprocess.Popen(command, env=os.environ | variables, **pipes))
        return jobs[-1].stdout.readline().strip()

    try:
        assert [start(2), start(1)] == ["4,5", "6"]
        assert start(1, SLURM_JOB_ID="7") == "4,5,6"  # SLURM has chosen already
        assert start(2) == "waiting for 2 of the GPUs 4, 5, 6"
        jobs[0].kill()
        assert jobs[-1].stdout.readline().strip() == "4,5"
    finally:
        for job in jobs:
            job.kill()
            job.communicate()
