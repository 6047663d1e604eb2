"""Give each arm the study's defaults, and refuse what cannot work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cotrain.config.data import ARITHMETIC, Data
from cotrain.config.policy import Policy
from cotrain.config.study import START, Study
from cotrain.config.training import Train
from cotrain.config.validation import validate
from cotrain.core.roles import Role
from cotrain.core.segments import Level
from cotrain.core.user_code import UserCode
from cotrain.errors import UserError, suggest
from cotrain.methods import METHODS, method_class, methods_for
from cotrain.methods.base import RoundMethod
from cotrain.methods.multi2 import AgentMethod
from cotrain.methods.searching import DialogueMethod
from cotrain.methods.solving import SolvingMethod
from cotrain.pipeline.arm_methods import find_method, find_rewards, with_labels
from cotrain.pipeline.arm_roles import bind_policies, bind_roles, common_roles, layered
from cotrain.pipeline.phases import check_learning, scheduled
from cotrain.pipeline.sweeps import Point, expand
from cotrain.tasks import TaskSpec


@dataclass(frozen=True)
class ResolvedArm:
    name: str
    parent: str  # its name in the study file
    levels: dict[str, str]  # where it lies in that arm's sweep
    method: str | UserCode
    options: dict[str, Any]
    rewards: dict[str, UserCode]  # by role
    roles: dict[str, Role]  # those that play
    round_roles: dict[str, Role]  # those that also play outside evaluation
    examined_roles: dict[str, Role]  # those that play in evaluation
    known_roles: dict[str, Role]  # all of the task's, since SFT may teach a role that never plays
    common_roles: dict[str, Role]  # the generator and the evaluator, without the method's wording
    policies: dict[str, Policy]
    train: Train
    rules: dict[str, Any]  # of a method that searches: the options that shape its dialogues
    tools: list[str]
    agents: dict[str, Level]  # in an environment: the level at which each role acts
    critics: list[str]  # the roles that have one

    @property
    def learns(self) -> bool:
        return issubclass(method_class(self.method), RoundMethod)


def resolve_arms(study: Study, task: TaskSpec, roots: Sequence[Path]) -> list[ResolvedArm]:
    """The selected arms. All are checked, selected or not."""
    if START in study.arms:
        raise UserError(f"arms.{START}: comparisons use this name for round 0; choose another")
    arms = [_resolve(study, point, task, roots) for point in expand(study.arms)]
    kinds = [*methods_for(task).values(), *(method_class(arm.method) for arm in arms)]
    known = {role for kind in kinds for role in kind.possible_roles()}
    for role in study.roles:
        if role not in known:
            raise UserError(f"roles.{role}: unknown role; {suggest(role, known)}")
    names = {name for arm in arms for name in (arm.name, arm.parent)}
    for name in study.only_arms or ():
        if name not in names:
            raise UserError(f"only_arms: there is no arm '{name}'; {suggest(name, names)}")
    return [arm for arm in arms if _is_selected(study, arm)]


def is_label_free(study: Study) -> bool:
    """Whether some arm learns, and none from gold answers."""
    sources = {
        layered(Train, study.train, point.arm.train).labels or kind.label_sources[0]
        for point in expand(study.arms)
        if issubclass(kind := METHODS.get(point.arm.method, SolvingMethod), RoundMethod)
    }
    return bool(sources) and "gold" not in sources


def _is_selected(study: Study, arm: Point | ResolvedArm) -> bool:
    return not study.only_arms or arm.name in study.only_arms or arm.parent in study.only_arms


def _resolve(study: Study, point: Point, task: TaskSpec, roots: Sequence[Path]) -> ResolvedArm:
    arm, at = point.arm, f"arms.{point.name}"
    found, kind = find_method(arm.method, task, roots, f"{at}.method")
    options = validate(kind.Options, arm.options, f"{at}.options")
    train = layered(Train, study.train, arm.train)
    try:
        method = kind.of(task.build(), train, options)
    except UserError as error:
        raise UserError(f"{at}.options.{error}") from None
    train = with_labels(train, method, arm.method, at)

    known_roles = bind_roles(study, arm, method, at)
    labellers = kind.labellers if method.labels == "judge" else ()
    named = kind.possible_roles() if point.levels else (*kind.roles, *labellers)  # for other levels
    present = {role: known_roles[role] for role in named if arm.roles.get(role, True)}
    roles = {role: present[role] for role in present if role in (*method.cast(), *labellers)}
    in_rounds = {role: roles[role] for role in roles if role not in kind.evaluation_roles}

    policies = bind_policies(study, arm, method, present, roles, at)
    credited = method.learners() if isinstance(method, RoundMethod) else tuple(roles)
    for name in policies.keys() - {roles[role].policy for role in roles if role in credited}:
        policies[name] = policies[name].model_copy(update={"frozen": True})
    learners = [r for r in in_rounds if r in credited and not policies[roles[r].policy].frozen]
    critics = []
    if isinstance(method, RoundMethod):
        _check_objectives(method, roles, learners, at)
        train = scheduled(train, method, learners, at)
        _check_batch(train, study.data, at)
        if not (method.has_rewards() or arm.rewards):
            raise UserError(f"{at}.options.rewards: all are 0, so nothing would be learned")
        if study.rounds and _is_selected(study, point):  # a shorter run may suit the others
            bound = {role: roles[role].policy for role in learners}
            check_learning(train, method, bound, policies, study.rounds, at)
        critics = [role for role in learners if role in method.critics()]

    searcher = method if isinstance(method, DialogueMethod) else None
    rules = set(searcher.Rules.model_fields if searcher else ())
    return ResolvedArm(
        name=point.name,
        parent=point.parent,
        levels=point.levels,
        method=found,
        options=options.model_dump(exclude_defaults=True, exclude=kind.schedule_options),
        rewards=find_rewards(arm.rewards, method, learners, roots, f"{at}.rewards"),
        roles=roles,
        round_roles=in_rounds,
        examined_roles={role: roles[role] for role in roles if role in method.examined()},
        known_roles=known_roles,
        common_roles=common_roles(study, arm, method, at),
        policies=policies,
        train=train,
        rules=options.model_dump(exclude_defaults=True, include=rules),
        tools=list(searcher.user_tools() if searcher else ()),
        agents=dict(kind.levels) if issubclass(kind, AgentMethod) else {},
        critics=critics,
    )


def _check_objectives(
    method: RoundMethod, roles: dict[str, Role], learners: list[str], at: str
) -> None:
    for role in method.objectives:
        if role not in learners:
            raise UserError(
                f"{at}: the policy of '{role}' cannot be frozen; leave it out of train.cycle"
            )
        if sum(roles[other].policy == roles[role].policy for other in learners) > 1:
            raise UserError(
                f"{at}.roles.{role}.policy: it has its own loss, so it cannot share one"
            )


def _check_batch(train: Train, data: Data, at: str) -> None:
    """A file's size is known only once it is read, so there the first round checks this."""
    if data.source != ARITHMETIC:
        return
    total = data.arithmetic.problems
    sizes = (data.validation_size, data.test_size)
    left = total - sum(round(size * total if size < 1 else size) for size in sizes)
    if left < 1:
        raise UserError(f"data.test_size and data.validation_size take all {total} problems")
    if train.problems_per_step > left:
        raise UserError(f"{at}.train.problems_per_step: there are only {left} problems")
