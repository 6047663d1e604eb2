"""What a study adds to the store, and whether there is room for it.

Tests hold the terms for weights, optimiser state and rollouts against a run of the smoke study,
within 5%, 15% and 30%.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from cotrain.core.tags import EVALUATOR
from cotrain.doctor.findings import Finding, amount
from cotrain.doctor.formulas import FP32, MOMENTS
from cotrain.doctor.sizes import Sizes, lab_size
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import PretrainSpec, RoundSpec, SftSpec

ROLLOUT_BYTES_A_TOKEN = 12  # its id, log-probability, advantage and text, in compressed Parquet
CHECKPOINT = FP32 + MOMENTS


@dataclass(frozen=True)
class Disk:
    """In bytes."""

    weights: int = 0
    optimizers: int = 0
    rollouts: int = 0
    checkpoints: int = 0  # of running jobs, if all runs go on at once; they are removed afterwards

    @property
    def kept(self) -> int:
        return self.weights + self.optimizers + self.rollouts


def disk_use(plan: Plan, sizes: Sizes, keys: Collection[str]) -> Disk:
    """Estimate these jobs' disk use, without the small problems, responses and report."""
    weights = optimizers = rollouts = checkpoints = 0
    rounds_after = _rounds_after(plan)
    for key in keys:
        spec = plan.jobs[key].spec()
        if isinstance(spec, PretrainSpec):
            weights += FP32 * lab_size(spec).parameters
        elif isinstance(spec, SftSpec):
            assert spec.settings.lora != "policy"
            trained = sizes.trained(spec.start, spec.settings.lora)
            weights += FP32 * trained
            checkpoints += (2 * CHECKPOINT - FP32) * trained  # the old one outlasts the new one
        elif isinstance(spec, RoundSpec):
            learning = (policy for policy in spec.policies.values() if not policy.frozen)
            trained = sum(sizes.trained(policy.start, policy.lora) for policy in learning)
            weights += FP32 * trained
            rollouts += ROLLOUT_BYTES_A_TOKEN * _most_tokens(spec)
            if rounds_after[key] < plan.compute.keep_checkpoints:
                optimizers += MOMENTS * trained
            if rounds_after[key] == 0:  # a run's rounds go one at a time
                checkpoints += CHECKPOINT * trained
    return Disk(weights, optimizers, rollouts, checkpoints)


def check_writable(plan: Plan) -> Iterator[Finding]:
    folder = _nearest_existing(plan.store)
    if folder.is_dir() and os.access(folder, os.W_OK | os.X_OK):
        yield Finding("ok", f"{plan.store.parent} is writable")
    else:
        yield Finding("problem", f"{folder} is not writable", "set results_dir to another folder")


def check_space(plan: Plan, sizes: Sizes, pending: Collection[str]) -> Iterator[Finding]:
    whole, left = disk_use(plan, sizes, plan.jobs), disk_use(plan, sizes, pending)
    yield Finding(
        "note",
        f"the study keeps {amount(whole.kept)} (weights {amount(whole.weights)}, "
        f"optimisers {amount(whole.optimizers)}, rollouts {amount(whole.rollouts)})",
    )
    free = shutil.disk_usage(_nearest_existing(plan.store)).free
    text = (
        f"still to write: {amount(left.kept)}, and up to {amount(left.checkpoints)} of "
        f"checkpoints while jobs run; {amount(free)} is free"
    )
    if left.kept > free:
        fix = "move results_dir, use LoRA, or take fewer rounds with more steps_per_round"
        yield Finding("problem", text, fix)
    elif left.kept + left.checkpoints > free:
        yield Finding("warning", text, "run fewer jobs at once, with --jobs")
    else:
        yield Finding("ok", text)


def _rounds_after(plan: Plan) -> dict[str, int]:
    """Count, for each job, how many more rounds its run has."""
    after = dict.fromkeys(plan.jobs, 0)
    for job in reversed(plan.jobs.values()):
        if job.continues:
            after[job.continues] = after[job.key] + 1
    return after


def _most_tokens(spec: RoundSpec) -> int:
    """Return a round's tokens if every turn reaches its limit."""
    critiques = getattr(spec.build().options, "critiques", 1)
    for_one_sample = sum(
        role.max_new_tokens * (critiques if name == EVALUATOR else 1)
        for name, role in spec.roles.items()
    )
    return len(spec.steps) * spec.train.problems_per_step * spec.train.samples * for_one_sample


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())
