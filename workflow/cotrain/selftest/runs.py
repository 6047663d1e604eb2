"""Checks that run the workflow's own jobs: learning, a kill and its resume, and ZeRO."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from cotrain.config.load import load_study
from cotrain.installation import bundle
from cotrain.pipeline.plan import STAGES, Job, Plan
from cotrain.pipeline.planner import make_plan
from cotrain.selftest.checks import Bench, Failed, need
from cotrain.store.parquet import read_rows

STUDY = Path(__file__).with_name("study.yaml")
UNDISTURBED = "learning"  # the folder of the run that the others are held against
COMPARED_STEPS = 5  # at each end of a run
LEAST_RISE = 0.1  # over three standard errors
KILL_AFTER = 10  # steps


def check_learning(bench: Bench) -> None:
    """Run the study as a user would, through Snakemake: pretraining, SFT and a round."""
    overrides = [f"{key}={json.dumps(value)}" for key, value in _overrides(bench).items()]
    command = [sys.executable, "-P", "-m", "cotrain.cli", "run", str(STUDY), "train", "--cores=1"]
    if subprocess.call([*command, "--config", *overrides]):
        raise Failed("`cotrain run` failed; its output has the cause")
    _check_round(bench, _plan(bench))


def check_resume(bench: Bench) -> None:
    """Kill a round with SIGKILL, and run it again."""
    plan = _plan(bench, "resume", {"compute.checkpoint_seconds": 0})
    _run_until_the_round(plan, borrowed=("prepare_data", "pretrain", "train_sft"))
    entry = plan.entry(_round(plan).key)
    with subprocess.Popen(_command(plan, _round(plan))) as job:
        while job.poll() is None and _saved_step(entry.progress) < KILL_AFTER:
            time.sleep(0.01)
        job.kill()
    killed_at = bench.details["killed after step"] = _saved_step(entry.progress)
    if killed_at < KILL_AFTER:
        raise Failed("the round ended before it could be killed; its output has the cause")
    _run(plan, _round(plan))
    if not any("resuming after step" in line for line in entry.log_lines()):
        raise Failed("the second attempt did not go on from the checkpoint")
    kl = _check_round(bench, plan)["kl"]
    # Weights that had gone back to their start would have a KL of 0.
    kept = min(kl[killed_at : killed_at + 2]) / fmean(kl[killed_at - 3 : killed_at])
    bench.at_least("KL after the kill, over KL before it", kept, 0.1)
    undisturbed = _plan(bench).entry(entry.key).record()
    if undisturbed and (resumed := entry.record()) and not bench.on_gpu:  # CUDA repeats no bits
        bench.details["bit-identical"] = resumed.digest == undisturbed.digest
        if resumed.digest != undisturbed.digest:
            raise Failed("the resumed round differs from one that was not killed")


def check_zero2(bench: Bench) -> None:
    _check_zero(bench, "zero2", borrowed=("prepare_data", "pretrain", "train_sft"))


def check_zero3(bench: Bench) -> None:
    _check_zero(bench, "zero3", borrowed=("prepare_data", "pretrain"))  # so SFT is sharded too


def _check_zero(bench: Bench, sharding: str, borrowed: tuple[str, ...]) -> None:
    """Run with the optimiser in the host's memory, on two GPUs if there are two."""
    need("deepspeed", "deepspeed")
    changes: dict[str, Any] = {"compute.sharding": sharding, "compute.offload": True}
    if bench.on_gpu:
        import torch

        gpus = bench.details["GPUs"] = min(torch.cuda.device_count(), 2)
        changes |= {f"resources.{rule}.gpu": gpus for rule in ("train_sft", "train_round")}
    plan = _plan(bench, sharding, changes)
    _run_until_the_round(plan, borrowed)
    _run(plan, _round(plan))
    norm = _check_round(bench, plan)["grad_norm"][0]
    if (undisturbed := _plan(bench)).entry(_round(plan).key).record():
        error = abs(norm / _curves(undisturbed)["grad_norm"][0] - 1)
        # On a GPU, rounding changes some of the samples. A wrong scale would be a factor of 2.
        bench.at_most("the first gradient norm's error", error, 0.4 if bench.on_gpu else 0.01)


def _check_round(bench: Bench, plan: Plan) -> dict[str, list[float]]:
    """Fail unless the reward rises and the sampler agrees with the learner. Return the curves."""
    curves, log = _curves(plan), plan.entry(_round(plan).key).log_lines()
    if not any(f", {bench.device}" in line for line in log if "running on" in line):
        raise Failed(f"the round did not run on {bench.device}")
    rewards, expected = curves["reward"], _round(plan).settings["train"]["steps_per_round"]
    if len(rewards) != expected:
        raise Failed(f"the round recorded {len(rewards)} of its {expected} steps")
    first, last = fmean(rewards[:COMPARED_STEPS]), fmean(rewards[-COMPARED_STEPS:])
    bench.details["reward"] = {"first": round(first, 3), "last": round(last, 3)}
    bench.at_least("the reward's rise", last - first, LEAST_RISE)
    bench.at_most("the sampler's gap", max(curves["sampler_gap"]), 0.05 if bench.on_gpu else 1e-4)
    bench.at_most("the first step's KL", curves["kl"][0], 1e-4 if bench.on_gpu else 1e-8)
    return curves


def _curves(plan: Plan) -> dict[str, list[float]]:
    curves: dict[str, list[float]] = {}
    for row in read_rows(plan.entry(_round(plan).key).folder / "steps.parquet"):
        curves.setdefault(row["metric"], []).append(row["value"])
    return curves


def _overrides(
    bench: Bench, name: str = UNDISTURBED, changes: dict[str, Any] | None = None
) -> dict[str, Any]:
    changes = {"resources.models.gpu": int(bench.on_gpu), **(changes or {})}
    return {"results_dir": str(bench.folder / name), "set": changes}


def _plan(bench: Bench, name: str = UNDISTURBED, changes: dict[str, Any] | None = None) -> Plan:
    return make_plan(load_study([STUDY], _overrides(bench, name, changes)))


def _round(plan: Plan) -> Job:
    return next(job for job in plan.jobs.values() if job.rule == "train_round")


def _run_until_the_round(plan: Plan, borrowed: tuple[str, ...]) -> None:
    """Run the jobs before it. Those of the `borrowed` rules are copied, if they have run before."""
    for job in plan.jobs.values():
        if job.rule not in (*STAGES["data"], *STAGES["sft"]):
            continue
        entry = plan.entry(job.key)
        earlier = plan.results_dir.with_name(UNDISTURBED) / "store" / job.rule / job.key
        if job.rule in borrowed and earlier.exists():
            shutil.copytree(earlier, entry.folder)
        if not entry.record():
            _run(plan, job)


def _command(plan: Plan, job: Job) -> list[str]:
    script = bundle() / "scripts" / f"{job.rule}.py"
    gpus = f"--gpus={plan.resources[job.rule].gpu}"
    return [sys.executable, str(script), str(plan.freeze()), job.key, gpus]


def _run(plan: Plan, job: Job) -> None:
    if subprocess.call(_command(plan, job)):
        raise Failed(f"its {job.rule} job failed; its output has the cause")


def _saved_step(progress: Path) -> int:
    return int(json.loads(progress.read_bytes())["position"]) if progress.exists() else 0
