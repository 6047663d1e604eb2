"""A forked job behaves as the process that Snakemake has started would."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from cotrain.pipeline.reconcile import reconcile
from cotrain.runtime.fork_server import ForkServers
from cotrain.runtime.start import SERVERS_VARIABLE
from launch import call, wait_for
from studies import ROOT, keys, plan_of, run

REWARD = """
import os, pathlib, time

def reward(problem, response):
    pathlib.Path("seen").write_text(f"{os.getpid()} {os.environ['GREETING']}")
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def servers():
    with ForkServers() as started:
        started.start({(True, 1): ["train_round"], (False, 1): ["prepare_data"]})
        yield {SERVERS_VARIABLE: os.environ.pop(SERVERS_VARIABLE)}


def command(plan, rule):
    reconcile(plan)
    return [sys.executable, ROOT / "scripts" / f"{rule}.py", plan.freeze(), keys(plan, rule)[0]]


def test_a_jobs_output_and_status_reach_its_script(servers, tmp_path):
    plan = plan_of(tmp_path)
    script, variables = command(plan, "prepare_data"), os.environ | servers
    imports = call([script[0], "-X", "importtime", *script[1:]], tmp_path, env=variables)
    assert "[prepare_data " in imports and "pydantic" not in imports
    assert plan.entry(script[-1]).record()
    failed = subprocess.run([*script[:-1], "absent"], env=variables, capture_output=True, text=True)
    assert failed.returncode == 2 and "no prepare_data job with the key absent" in failed.stderr


@pytest.mark.parametrize("victim", ["script", "job", "both"])
def test_a_job_and_its_script_end_together(servers, results, tmp_path, victim):
    (tmp_path / "own.py").write_text(REWARD)
    plan = plan_of(
        results, {"arms.grpo.rewards": {"generator": f"{tmp_path}/own.py:reward"}}, only_arms="grpo"
    )
    variables = os.environ | servers | {"GREETING": "hello"}
    with subprocess.Popen(command(plan, "train_round"), cwd=tmp_path, env=variables) as script:
        seen = tmp_path / "seen"
        number, greeting = wait_for(lambda: seen.exists() and seen.read_text(), script).split()
        job = psutil.Process(int(number))
        assert greeting == "hello" and job.pid != script.pid
        if victim == "both":  # as Ctrl-C does
            for process in (script, job):
                process.send_signal(signal.SIGINT)
        else:
            (job if victim == "job" else script).kill()
        job.wait(60)
    assert script.returncode in {"script": [-9], "job": [128 + 9], "both": [1, 128 + 2]}[victim]


def test_jobs_without_a_model_import_no_torch(results, tmp_path):
    plan = plan_of(results, rounds=0, only_arms="grpo")
    run(plan, through="evaluate")
    for rule in ("prepare_data", "score_turns", "collect_tables"):
        reconcile(plan, keys(plan, rule)[:1])
        script = [sys.executable, "-X", "importtime", ROOT / "scripts" / f"{rule}.py"]
        imports = call([*script, plan.freeze(), keys(plan, rule)[0]], tmp_path)
        assert "already in the store" not in imports and " pyarrow\n" in imports
        assert " torch\n" not in imports and " transformers\n" not in imports
