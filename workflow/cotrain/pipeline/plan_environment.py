"""A study's text environment, and the job that collects trajectories from it."""

import inspect
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from cotrain.config.data import ALFWORLD, ENVIRONMENTS
from cotrain.config.environment import Environment, Trajectories
from cotrain.config.study import Study
from cotrain.errors import UserError, suggest
from cotrain.pipeline.arms import ResolvedArm
from cotrain.pipeline.environment_specs import CollectSpec, EnvironmentSpec
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.locations import find, find_definition, find_file
from cotrain.pipeline.plan import Plan

_FOR_FILES = {"merge", "test_file", "validation_file", "test_size", "validation_size", "columns"}


def plan_environment(plan: Plan, study: Study, roots: Sequence[Path]) -> EnvironmentSpec | None:
    if "environment" not in plan.task.build().needs:
        return None
    source, settings = study.data.source, study.environment or Environment()
    for key in sorted(study.data.model_fields_set & _FOR_FILES):
        raise UserError(f"data.{key}: leave it out; an environment has splits of its own")
    options = settings.options | settings.model_dump(
        include={"tasks", "unseen_tasks"}, exclude_defaults=True
    )
    games = _games(plan, settings.games, source, roots)
    if source not in ENVIRONMENTS:
        path, name = find_definition(source, "class", roots, "data.source")
        return EnvironmentSpec(name=name, file=plan.add_copy(path), games=games, options=options)
    known = inspect.signature(import_module(f"cotrain.environments.{source}").check).parameters
    for name in sorted(options.keys() - known):
        raise UserError(f"environment.options.{name}: unknown; {suggest(name, known)}")
    return EnvironmentSpec(name=source, games=games, options=options)


def plan_trajectories(
    plan: Plan,
    study: Study,
    arms: Sequence[ResolvedArm],
    environment: EnvironmentSpec,
    data: Ref,
    roots: Sequence[Path],
) -> Ref:
    settings = (study.environment or Environment()).trajectories
    files = {
        level: plan.add_file(
            find_file(
                f"{settings.files}/{level}_data/expert.json",
                roots,
                "environment.trajectories.files",
            )
        )
        for level in (("high", "low") if settings.files else ())
    }
    collects = not files or settings.variations is not None
    for arm in () if collects else arms:
        if lacking := set(arm.built.task.levels(arm.roles).values()) - files.keys():
            raise UserError(
                f"arms.{arm.name}: your files hold no {min(lacking)} episodes; "
                "set environment.trajectories.variations to collect some as well"
            )
    spec = CollectSpec(
        data=data,
        environment=environment if collects else None,
        settings=settings.model_copy(update={"files": None}) if collects else Trajectories(),
        files=files,
        encoding=study.data.encoding if files else None,
    )
    return plan.add(spec, "trajectories")


def _games(plan: Plan, name: str | None, source: str, roots: Sequence[Path]) -> Ref | None:
    if name is None and source == ALFWORLD:
        raise UserError("environment.games: name the folder or archive with ALFWorld's games")
    if name is None:
        return None
    if source in ENVIRONMENTS and source != ALFWORLD:
        raise UserError(f"environment.games: {source} needs none")
    if (path := find(name, roots)) is None:
        raise UserError(f"environment.games: there is no folder or archive {name}")
    return plan.add_file(path)
