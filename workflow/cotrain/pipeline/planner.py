"""Expand a study into jobs: arms, by seeds, by rounds, evaluated alike."""

import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from cotrain.config.study import BUILT_IN_NOTEBOOKS, Study
from cotrain.core.play import named_fields
from cotrain.core.tags import EVALUATOR
from cotrain.data.catalogue import LOCAL_FOLDER
from cotrain.errors import DamagedError, UserError, suggest
from cotrain.installation import bundle
from cotrain.pipeline.arms import ResolvedArm, is_label_free, resolve_arms
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.locations import find_file
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.plan_claims import plan_claims
from cotrain.pipeline.plan_data import plan_datasets, plan_labelled_sets, plan_pair_sets
from cotrain.pipeline.plan_environment import plan_environment, plan_trajectories
from cotrain.pipeline.plan_evaluation import EvaluationPlanner, Examination
from cotrain.pipeline.plan_rewards import plan_rewards
from cotrain.pipeline.plan_rounds import MOST_ROUNDS, RunPlanner
from cotrain.pipeline.plan_task import plan_task
from cotrain.pipeline.plan_tools import plan_toolboxes
from cotrain.pipeline.resources import DATASET_JOBS, resolve_resources
from cotrain.pipeline.reward_specs import Rewards
from cotrain.pipeline.specs import AgentSpec, ReportSpec, TablesSpec
from cotrain.pipeline.sweeps import count_points
from cotrain.store.atomic import read_json

_PREPARATION = ("prepare_data", "pretrain", "train_sft", *DATASET_JOBS)


def make_plan(study: Study, study_files: Sequence[Path] = ()) -> Plan:
    """Plan a study. Paths are looked for in the working directory, by its file, then in data."""
    roots = [Path.cwd(), *(file.parent for file in reversed(study_files))]
    roots += [Path(folder).expanduser() for folder in [os.environ.get(LOCAL_FOLDER)] if folder]
    if study.study == "store":
        raise UserError("study: 'store' is the name of the folder that studies share")
    if (study.evaluation.judged_samples or 0) > study.evaluation.samples:
        raise UserError("evaluation.judged_samples: cannot exceed evaluation.samples")
    _check_size(study)
    for section in ("datasets", "pairs"):
        for name, own in getattr(study.evaluation, section).items():
            if own.rounds != "all" and all(n != "last" and n > study.rounds for n in own.rounds):
                at = f"evaluation.{section}.{name}.rounds"
                raise UserError(f"{at}: the study ends before all of them")
    task = plan_task(study, roots)
    needs = task.build().needs
    if not (study.evaluation.samples or "environment" in needs):
        raise UserError("evaluation.samples: must be at least 1, except in an environment")
    if study.evaluation.without_search and "corpus" not in needs:
        raise UserError("evaluation.without_search: the study has no `retrieval`")
    plan = Plan(
        study=study.study,
        results_dir=Path(study.results_dir).expanduser(),
        workdir=Path.cwd(),
        task=task,
        compute=study.compute,
        resources=resolve_resources(study),
        retrieval=study.retrieval,
        tracking=study.tracking,
    )
    environment = plan_environment(plan, study, roots)
    datasets = plan_datasets(plan, study, roots, environment, is_label_free(study))
    main = next(iter(datasets.values()))
    known = {arm.name: arm for arm in resolve_arms(study, task, roots)}
    arms = [arm for arm in known.values() if arm.selected]
    for name in study.evaluation.crossplay.responses_of or ():
        if name not in known:
            hint = suggest(name, known)
            raise UserError(f"evaluation.crossplay.responses_of: there is no arm '{name}'; {hint}")
    experience = None
    if environment:
        experience = plan_trajectories(plan, study, arms, environment, main, roots)
    labelled = plan_labelled_sets(plan, study, roots, taken=datasets)
    pairs = plan_pair_sets(plan, study, roots, main, taken=[*datasets, *labelled])
    if pairs and not any(arm.compares for arm in known.values()):
        raise UserError("evaluation.pairs: no arm has a judge that compares responses")
    evaluation = EvaluationPlanner(plan, study.evaluation, datasets, labelled, pairs)
    toolboxes = plan_toolboxes(plan, study, list(known.values()), environment, main, roots)
    rewards = {arm.name: plan_rewards(plan, arm, study.rounds, roots) for arm in known.values()}
    for arm, seed in product(arms, study.seeds):
        run = RunPlanner(
            *(plan, roots, main, arm, seed, known, toolboxes, experience),
            rounds=study.rounds,
            datasets=datasets,
            rewards=rewards,
        )
        responder = run.responder("respond", "judge_response", "held_out_metrics", "judge_pair")
        judge = run.responder("judge_response")
        for snapshot in run.snapshots():
            plan.snapshots.append(snapshot)
            way = Examination(
                *(responder, _agent(study, run, snapshot), arm.responds, arm.compares),
                rival=arm.built.rival,
                suffix="-test-time" * arm.built.is_test_time,
            )
            scoring = _scoring(arm, rewards[arm.name], snapshot.round)
            evaluation.add(snapshot, snapshot.round == run.last_round, way, judge, scoring)
    hearings = list(evaluation.hearings())
    preparation = [
        (job.label, Ref(kind="job", name=job.key))
        for job in plan.jobs.values()
        if job.rule in _PREPARATION or job.stage == "sft"
    ]
    collecting = TablesSpec(
        measurements=evaluation.measurements,
        crossplay=plan.crossplay,
        crossplay_problems=study.evaluation.crossplay.problems,
        audits=evaluation.audits,
        hearings=hearings,
        sweeps=[(arm.name, arm.parent, *level) for arm in arms for level in arm.levels.items()],
        preparation=preparation,
        claims=plan_claims(study, known, rewards, list(datasets)),
        description=study.description,
    )
    tables = plan.add(collecting, "tables")
    has_content = {
        "evaluator": any(EVALUATOR in arm.roles for arm in arms),
        "sweeps": bool(collecting.sweeps),
    }
    shown = [name for name in study.report.notebooks if has_content.get(name, True)]
    notebooks = [_notebook(plan, name, roots) for name in shown]
    if len(dict(notebooks)) < len(notebooks):
        raise UserError("report.notebooks: two notebooks have the same file name")
    plan.add(ReportSpec(study=study.study, tables=tables, notebooks=notebooks), "report")
    return plan


def _check_size(study: Study) -> None:
    """Refuse a study that would take minutes and gigabytes to plan, most likely after a typo."""
    arms, seeds = count_points(study.arms), len(study.seeds)
    if arms * seeds * max(study.rounds, 1) > MOST_ROUNDS:
        raise UserError(
            f"{arms:,} arms, {seeds} seeds and {study.rounds} rounds are more than the limit of "
            f"{MOST_ROUNDS:,} rounds in all; split the study, or take fewer and longer rounds"
        )


def _scoring(arm: ResolvedArm, rewards: Rewards, round_: int) -> dict[str, Any]:
    """Return the settings with which a scoring job evaluates the rewards of the examined roles."""
    if not (own := {role: rewards[role] for role in rewards if role in arm.examined_roles}):
        return {}
    shown = sorted(named_fields(arm.roles)) if arm.built.hides_gold() else None
    return {"rewards": own, "steps": arm.steps_after(round_), "shown_columns": shown}


def _agent(study: Study, start: RunPlanner, snapshot: Snapshot) -> AgentSpec | None:
    arm, trained, toolbox = start.arm, snapshot.training, start.toolboxes[start.arm.name]
    if not toolbox.environment:
        return None
    voices = arm.built.voices()
    learning = (r for r, role in arm.roles.items() if not arm.policies[role.policy].frozen)
    return AgentSpec(
        levels=arm.built.task.levels(arm.roles),
        max_steps=study.evaluation.max_steps,
        toolbox=toolbox,
        critics={r: trained / "critics" / r for r in learning if trained and voices[r].critic},
    )


def _notebook(plan: Plan, name: str, roots: Sequence[Path]) -> tuple[str, Ref]:
    if name in BUILT_IN_NOTEBOOKS:
        path = bundle() / "notebooks" / f"{name}.ipynb"
    else:
        hint = f"; the built-in notebooks are {', '.join(BUILT_IN_NOTEBOOKS)}"
        path = find_file(name, roots, "report.notebooks", hint)
    try:
        read_json(path)["cells"]
    except (DamagedError, KeyError, TypeError):
        raise UserError(f"report.notebooks: {path} is not a Jupyter notebook") from None
    return path.stem, plan.add_copy(path)
