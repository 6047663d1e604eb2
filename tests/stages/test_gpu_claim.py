import os
import subprocess
import sys

import pytest

from launch import stand_in
from studies import ROOT


@pytest.fixture
def jobs():
    started = []
    yield started
    for job in started:
        job.kill()
        job.communicate()


@pytest.fixture
def start(jobs, tmp_path):
    """Returns a function that starts a job, and returns the first line that it prints."""
    path = stand_in(tmp_path, "nvidia-smi", 'printf "$LISTING"')

    def start(count, visible, listing="", **variables):
        variables |= {"CUDA_VISIBLE_DEVICES": visible, "LISTING": listing}
        variables = os.environ | variables | {"TMPDIR": str(tmp_path), "PATH": path}
        jobs.append(
            subprocess.Popen(
                [sys.executable, ROOT / "tests" / "claims.py", str(count)],
                env={name: value for name, value in variables.items() if value is not None},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        return jobs[-1].stdout.readline().strip()

    return start


@pytest.mark.parametrize("allocation", [None, "7"])
def test_jobs_get_gpus_of_their_own_and_a_killed_one_frees_them(start, jobs, allocation):
    assert start(2, "4,5,6", SLURM_JOB_ID=allocation) == "4,5"
    assert start(1, "4,5,6", SLURM_JOB_ID=allocation) == "6"
    assert start(2, "4,5,6", SLURM_JOB_ID=allocation) == "waiting for 2 of the GPUs 4, 5, 6"
    jobs[0].kill()
    assert jobs[-1].stdout.readline().strip() == "4,5"


def test_jobs_that_need_a_whole_allocation_take_turns(start):
    assert start(2, "0,1", SLURM_JOB_ID="7") == "0,1"
    assert start(2, "0,1", SLURM_JOB_ID="7") == "waiting for 2 of the GPUs 0, 1"


def test_two_allocations_on_a_node_each_have_a_gpu_0(start):
    assert [start(1, "0", SLURM_JOB_ID=job) for job in ("7", "8")] == ["0", "0"]


def test_renumbered_gpus_are_told_apart_by_uuid(start):
    """Two steps of one allocation see one GPU each, and a third sees all."""
    assert start(1, "0", "0, GPU-a\n", SLURM_JOB_ID="7") == "0"
    assert start(1, "0", "0, GPU-b\n", SLURM_JOB_ID="7") == "0"
    assert start(1, None, "0, GPU-a\n1, GPU-b\n2, GPU-c\n", SLURM_JOB_ID="7") == "2"
