import os
import random
import signal
import subprocess
from contextlib import suppress

import pytest

from launch import running, snakemake, snakemake_command, wait_for
from studies import digests, keys, plan_of, run

LONG = {"train.steps_per_round": 40, "compute.checkpoint_seconds": 0}
ONE_LONG_ROUND = ["--config", "rounds=1", "only_arms=selfplay", f"set={LONG}"]


def long_round(results):
    plan = plan_of(results, LONG, rounds=1, only_arms="selfplay")
    return plan, plan.entry(keys(plan, "train_round")[0])


@pytest.mark.slow
def test_sigkill_then_the_documented_rerun_gives_the_same_round(results):
    folder, (plan, entry) = results.parent, long_round(results)
    with running(snakemake_command("train", *ONE_LONG_ROUND), folder) as process:
        wait_for(entry.progress.exists, process)
        os.killpg(process.pid, signal.SIGSTOP)
        other = snakemake(folder, "train", "--config", "seeds=[1]", succeeds=False)
        assert "is being run already" in other
    assert entry.record() is None and not list(results.glob("smoke/manifests/train_round/*"))

    assert "resuming after step" in snakemake(folder, "train", *ONE_LONG_ROUND)
    resumed = digests(plan, "train_round")
    run(plan, rerun=[entry.key])
    assert digests(plan, "train_round") == resumed


@pytest.mark.slow
def test_two_studies_compute_a_shared_round_once(results):
    folder, (_, entry) = results.parent, long_round(results)
    first, second = (snakemake_command("train", *ONE_LONG_ROUND, f"study={n}") for n in "ab")
    with running(first, folder, "a.log") as a, running(second, folder, "b.log") as b:
        assert (a.wait(600), b.wait(600)) == (0, 0)
    assert entry.log.read_text().count("step 40/40") == 1
    assert not (results / "store" / "superseded").exists()
    assert len(list(results.glob("[ab]/manifests/train_round/*.json"))) == 2


@pytest.mark.slow
def test_a_failure_that_would_repeat_is_not_retried(results):
    diverging = ["--config", "only_arms=grpo", "set={policy.optimizer.learning_rate: 1e30}"]
    output = snakemake(results.parent, "train", "--retries", "3", *diverging, succeeds=False)
    assert output.count("is not finite") == 1
    assert "Trying to restart" not in output and "Traceback" not in output


@pytest.mark.slow
def test_sigkill_at_random_moments_of_a_whole_study_changes_nothing(tmp_path):
    settings = ["--config", "set={compute.checkpoint_seconds: 0}"]
    calm, rough = tmp_path / "calm", tmp_path / "rough"
    calm.mkdir(), rough.mkdir()
    snakemake(calm, "all", *settings)
    chance, kills = random.Random(0), 0
    while True:
        with (
            running(snakemake_command("all", *settings), rough) as process,
            suppress(subprocess.TimeoutExpired),
        ):
            process.wait(chance.uniform(2, 25) + kills)  # later lives are longer, so that it ends
        if process.returncode >= 0:
            break
        kills += 1
        snakemake(rough, "--unlock", *settings)
    assert process.returncode == 0, (rough / "snakemake.log").read_text()
    assert kills >= 3

    def contents(folder):
        patterns = ["store/[!s]*/*/**/*.safetensors", "store/[!s]*/*/*.parquet", "smoke/tables/*"]
        files = (file for pattern in patterns for file in (folder / "results").glob(pattern))
        return {file.relative_to(folder): file.read_bytes() for file in files}

    assert len(contents(calm)) > 30 and contents(rough) == contents(calm)
