"""The shipped profile against a real SLURM, which `.ci/slurm up` starts."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from launch import BIN, call, running, snakemake_command, stand_in, wait_for
from studies import ROOT, SMOKE, digests, keys, plan_of, run

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif(
        not os.environ.get("COTRAIN_TEST_SLURM"),
        reason="submits jobs only if COTRAIN_TEST_SLURM is set, as .ci/run does",
    ),
]

LONG = {"train.steps_per_round": 150, "compute.checkpoint_seconds": 0}
# Together they make one job, which loads no model.
FIRST_JOB, OTHER_DATA = ["data", "--until=prepare_data"], {"data.test_size": 8}


def command(folder, target, *arguments, changes=None, study=SMOKE):
    if not (folder / "slurm").exists():
        (folder / "slurm").symlink_to(ROOT / "slurm")
    hurry = ["--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"]
    one_round = (
        ["--config", "rounds=1", "only_arms=grpo", f"set={json.dumps(changes)}"] if changes else []
    )
    flags = ["--profile", "slurm", *hurry, *arguments, *one_round]
    return snakemake_command(target, *flags, study=study, cores=None)


def jobs(folder, state="all"):
    """What SLURM knows of the jobs that were submitted from this folder."""
    listed = subprocess.check_output(["squeue", "-h", "-t", state, "-o", "%i %Z"], text=True)
    ids = [line.split()[0] for line in listed.splitlines() if line.endswith(str(folder))]
    shown = (
        subprocess.check_output(["scontrol", "show", "job", i], text=True)
        for i in sorted(ids, key=int)
    )
    return [dict(pair.split("=", 1) for pair in text.split() if "=" in pair) for text in shown]


def ended(folder, job_id):
    """Waits for this job, and not for Snakemake, which may take half a minute to notice."""
    over = "completed,failed"
    return wait_for(lambda: [job for job in jobs(folder, over) if job["JobId"] == job_id])[0]


def trainers(entry):
    """The processes that run this entry's job, for this test's results folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            _, script, plan, key, *_ = (process / "cmdline").read_text().split("\0")
            is_job = script.endswith("train_round.py") and key == entry.key
            if is_job and Path(plan).is_relative_to(entry.store.parent):
                found.append(int(process.name))
    return found


@pytest.fixture
def folder(results):
    yield results.parent
    for job in jobs(results.parent, "pending,running"):
        subprocess.run(["scancel", job["JobId"]], check=True)


@pytest.fixture
def long_round(results):
    plan = plan_of(results, LONG, rounds=1, only_arms="grpo")
    return plan, plan.entry(keys(plan, "train_round")[0])


def next_checkpoint(entry, controller):
    def latest():
        return entry.progress.read_text() if entry.progress.exists() else None

    before = latest()
    wait_for(lambda: latest() != before, controller)


def assert_equals_an_undisturbed_round(plan, entry):
    disturbed = digests(plan, "train_round")
    run(plan, rerun=[entry.key])
    assert digests(plan, "train_round") == disturbed


@pytest.mark.slow
def test_the_smoke_study_runs_with_each_rules_resources(folder):
    shutil.rmtree(folder / "results")
    call(command(folder, "all", "--config", "set={resources.train_round.gpu: 2}"), folder)
    assert (folder / "results" / "smoke" / "report" / "index.html").exists()
    asked = {
        (
            job["Comment"].removeprefix("rule_").split("_wildcards")[0],
            job.get("TresPerJob", "").rpartition(":")[2],
            job["MinMemoryNode"],
            job["TimeLimit"],
        )
        for job in jobs(folder)
    }
    with_gpu = ("pretrain", "generate_dataset", "train_sft", "generate_turns", "judge_turns")
    without = ("prepare_data", "score_turns", "collect_tables", "render_report")
    assert asked == {
        ("train_round", "2", "3000M", "00:10:00"),
        *((rule, "1", "3000M", "00:10:00") for rule in with_gpu),
        *((rule, "", "4000M", "01:00:00") for rule in without),
    }
    # One task even with two GPUs, and nobody but Snakemake retries.
    assert {(j["NumTasks"], j["Requeue"], j["JobState"]) for j in jobs(folder)} == {
        ("1", "0", "COMPLETED")
    }


@pytest.mark.slow
def test_a_folder_may_have_spaces_a_quote_and_braces(tmp_path):
    folder = tmp_path / "it's {my} study"
    folder.mkdir()
    call(command(folder, "data", changes={"policy.lab.max_steps": 1}), folder)
    assert list(folder.glob("results/smoke/manifests/pretrain/*.json"))


def test_a_folder_that_the_plugin_would_mangle_is_refused_before_any_job(tmp_path):
    folder = tmp_path / "$HOME"
    folder.mkdir()
    assert f"cannot pass {folder}" in call(command(folder, "data"), folder, succeeds=False)
    assert not jobs(folder)


@pytest.mark.slow
def test_ended_jobs_go_on_for_as_long_as_they_progress_and_ignore_edits(folder, long_round):
    plan, entry = long_round
    study = shutil.copy(SMOKE, folder / "study.yaml")
    submit = command(folder, "train", "--retries", "1", changes=LONG, study=study)
    with running(submit, folder) as controller:
        for ending in ("scancel", "scancel", "preemption"):
            next_checkpoint(entry, controller)
            study.write_text("not: [even valid")
            (job,) = jobs(folder, "running")
            evict = ["srun", "--partition=urgent", "--nodes=2", "--exclusive", "--chdir=/", "true"]
            call(["scancel", job["JobId"]] if ending == "scancel" else evict, folder)
            wait_for(lambda: not trainers(entry))
        assert controller.wait(600) == 0
    assert [job["JobState"] for job in jobs(folder)] == [
        "CANCELLED",
        "CANCELLED",
        "PREEMPTED",
        "COMPLETED",
    ]
    assert entry.log.read_text().count("resuming after step") == 3
    assert_equals_an_undisturbed_round(plan, entry)


@pytest.mark.slow
def test_one_round_starts_ranks_on_two_nodes(folder, results):
    changes = {"resources.train_round": {"nodes": 2, "gpu": 1}, "compute.micro_batch_tokens": 60}
    call(command(folder, "train", changes=changes), folder)
    (job,) = jobs(folder)
    assert (job["NodeList"], job["JobState"]) == ("node[1-2]", "COMPLETED")
    assert job["TresPerNode"].endswith("gpu:1")
    plan = plan_of(results, rounds=1, only_arms="grpo")
    entry = plan.entry(keys(plan, "train_round")[0])
    assert "running on node1, cpu, 1 threads; node2, cpu, 1 threads" in entry.log.read_text()

    # Rewards, losses and gradient norms, step by step, against one process.
    spread = pd.read_parquet(entry.folder / "steps.parquet")
    run(plan, rerun=[entry.key])
    alone = pd.read_parquet(entry.folder / "steps.parquet")
    pd.testing.assert_frame_equal(spread, alone, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "changes"),
    [
        ([*FIRST_JOB, "--set-resources=prepare_data:gpu=2"], OTHER_DATA),
        pytest.param(["train"], {"resources.train_round.gpu": 2}, marks=pytest.mark.slow),
    ],
)
def test_a_job_waits_for_one_node_when_two_are_partly_busy(folder, arguments, changes):
    """Each node has one GPU free, and SLURM would gladly give the job both."""
    hold = ["sbatch", "--parsable", "--gres=gpu:3", "--mem=1", "--wrap", "sleep 1500"]
    holders = [call([*hold, "--nodelist", node], folder).strip() for node in ("node1", "node2")]
    wait_for(lambda: len(jobs(folder, "running")) == 2)

    def considered():
        ours = [job for job in jobs(folder) if job["JobId"] not in holders]
        return [job for job in ours if job["JobState"] != "PENDING" or job["Reason"] != "None"]

    with running(command(folder, *arguments, changes=changes), folder) as controller:
        (job,) = wait_for(considered, controller)
        assert (job["JobState"], job["Reason"]) == ("PENDING", "Resources")
        call(["scancel", holders[1]], folder)
        job = ended(folder, job["JobId"])
    assert (job["NodeList"], job["JobState"]) == ("node2", "COMPLETED")


def test_parallel_jobs_inside_one_allocation_get_different_gpus(folder):
    # The second claim is made while the first is held, and each ends with its stdin.
    script = 'mkfifo hold; "$@" <hold | { exec 3>hold; head -1; "$@" </dev/null; }'
    claim = [sys.executable, ROOT / "tests" / "claims.py", 2]
    output = call(["srun", "--nodes=1", "--gpus=4", "sh", "-c", script, "-", *claim], folder)
    assert output.split()[-2:] == ["0,1", "2,3"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "arguments", "changes"),
    [
        ("snakemake", FIRST_JOB, OTHER_DATA),
        ("cotrain run", ["train"], {"resources.train_round.nodes": 2}),
    ],
)
def test_the_sites_slurm_conf_reaches_sbatch_and_srun(folder, start, arguments, changes):
    """With one node the plugin calls srun, and with two our launcher does."""
    conf = shutil.copytree("/etc/slurm", folder / "site") / "slurm.conf"
    for name in ("sbatch", "srun"):
        note = f'echo "{name} $SLURM_CONF" >>{folder}/seen'
        path = stand_in(folder, name, f'{note}; SLURM_CONF={conf} exec {shutil.which(name)} "$@"')
    # Started inside a job, the plugin also clears the environment from which it submits.
    variables = {"PATH": path, "SLURM_CONF": str(conf), "SLURM_JOB_ID": "1"}
    _, *flags = command(folder, *arguments, changes=changes)
    program, *verb = start.split()
    with running([BIN / program, *verb, *flags], folder, env=os.environ | variables) as controller:
        (job,) = wait_for(lambda: jobs(folder), controller)
        assert ended(folder, job["JobId"])["JobState"] == "COMPLETED"
    # Inside a job, slurmd has set the variable to the file that it reads itself.
    seen = (folder / "seen").read_text().splitlines()
    assert seen == [f"sbatch {conf}", "srun /etc/slurm/slurm.conf"]


@pytest.mark.slow
def test_a_configuration_error_is_submitted_once(folder):
    wrong = {"policy.lora.targets": ["no_such_layer"], "policy.sft": None}
    call(command(folder, "train", changes=wrong), folder, succeeds=False)
    assert [job["JobState"] for job in jobs(folder)] == ["FAILED"]


@pytest.mark.slow
def test_a_restarted_snakemake_waits_for_the_job_of_the_killed_one(folder, long_round):
    plan, entry = long_round
    submit = command(folder, "train", changes=LONG)
    with running(submit, folder) as controller:
        next_checkpoint(entry, controller)
        (first,) = trainers(entry)
        os.kill(first, signal.SIGSTOP)  # so that it is still unfinished when the second starts
    call(command(folder, "--unlock", changes=LONG), folder)
    with running(submit, folder) as controller:
        logs = folder / ".snakemake" / "slurm_logs"
        wait_for(
            lambda: any("waiting for" in f.read_text() for f in logs.rglob("*.log")), controller
        )
        os.kill(first, signal.SIGCONT)
        assert controller.wait(600) == 0
    assert entry.log.read_text().count("step 150/150") == 1
    assert "resuming" not in entry.log.read_text()
    assert_equals_an_undisturbed_round(plan, entry)


@pytest.mark.slow
def test_a_round_survives_more_time_limits_than_retries(folder, long_round):
    plan, entry = long_round
    changes = LONG | {"resources.train_round.runtime": 1}
    with running(command(folder, "train", "--retries", "1", changes=changes), folder) as controller:
        for _ in range(2):
            next_checkpoint(entry, controller)
            os.kill(*trainers(entry), signal.SIGSTOP)  # so that it runs out of time on any machine
            wait_for(lambda: not trainers(entry))
        assert controller.wait(600) == 0
    states = [job["JobState"] for job in jobs(folder)]
    assert states[:2] == ["TIMEOUT"] * 2 and states[-1] == "COMPLETED"
    assert_equals_an_undisturbed_round(plan, entry)
