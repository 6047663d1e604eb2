"""`cotrain try`: one training step in this process, of which nothing is stored."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, cast

from cotrain.commands.show import step_transcripts
from cotrain.console.text import log_to_terminal, printable
from cotrain.core.credit import group_by
from cotrain.errors import UserError, suggest
from cotrain.pipeline.plan import Job, Plan
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.preflight import check_prepared
from cotrain.pipeline.reconcile import changed_since, outdated
from cotrain.pipeline.specs import RoundSpec
from cotrain.pipeline.study_files import Named, open_study
from cotrain.runtime.context import Context
from cotrain.runtime.runner import quieten_libraries, run_job
from cotrain.store.digests import save_memos
from cotrain.training.log import rollout_rows, step_rows


def try_step(
    study: Named,
    overrides: Sequence[str],
    arm: str | None,
    seed: int | None,
    shown: int,
) -> Iterator[str]:
    """Yield the first step's transcripts and figures, after computing its start if need be."""
    plan, job = _first_round(study, overrides, arm, seed)
    spec = cast(RoundSpec, job.spec())
    if not plan.resources["train_round"].gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    sys.modules.setdefault("deepspeed", cast(Any, None))  # accelerate would import it for nothing
    quieten_libraries()
    log_to_terminal()
    _compute_start(plan, job)
    from cotrain.engines.devices import check_gpu, choose_cpu_precision
    from cotrain.training.session import Session

    check_gpu()
    choose_cpu_precision(plan.compute.cpu_bf16)
    session = Session(spec, Context(plan, job.key))
    with session.open() as training:
        step, played = session.play(training, 1)
        turns, credited = played.all_turns, played.advantages | played.gradient
        yield f"# {job.label}, step 1"
        yield from step_transcripts(rollout_rows(1, turns, credited, played.versions), None, shown)
        learned, flops = training.learn(step, played), training.take_flops()
    for rows in group_by(step_rows(1, turns, learned), lambda row: row["role"]):
        figures = ", ".join(f"{row['metric']} {row['value']:.4g}" for row in rows)
        yield printable(f"{rows[0]['role']}: {figures}")
    yield f"The step took {flops:.3g} FLOPs."


def _first_round(
    name: Named, overrides: Sequence[str], arm: str | None, seed: int | None
) -> tuple[Plan, Job]:
    study, files = open_study(name, overrides)
    changes = {
        "seeds": study.seeds[:1] if seed is None else [seed],
        "rounds": study.rounds or 1,
        "compute": study.compute.model_copy(update={"sharding": "none", "offload": False}),
        "only_arms": None if arm else study.only_arms,
    }
    plan = make_plan(study.model_copy(update=changes), files)
    firsts = {s.arm: s.training.name for s in plan.snapshots if s.round == 1 and s.training}
    if not firsts:
        raise UserError("no arm of this study trains, so there is no step to try")
    if (arm or len(firsts) > 1) and arm not in firsts:
        raise UserError(f"--arm: name an arm that trains; {suggest(arm or '', firsts)}")
    arm = arm or next(iter(firsts))
    return plan, plan.jobs[firsts[arm]].model_copy(update={"label": arm})


def _compute_start(plan: Plan, first_round: Job) -> None:
    """Run and store the jobs that lead to round 0, which a later run then finds."""
    plan.redo = changed_since(plan)
    due = (plan.ancestry([first_round.key]) - {first_round.key}) & outdated(plan)
    for job in (job for job in plan.jobs.values() if job.key in due):
        print(f"The start needs {job.rule}: {job.label}", file=sys.stderr, flush=True)
        job.spec().check_ready()
        run_job(plan, job)
    save_memos(plan.memos)
    check_prepared(plan, [first_round])
    first_round.spec().check_inputs(plan.path)
    plan.task.build().check_ready()
