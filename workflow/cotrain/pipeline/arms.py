"""Give each arm the study's defaults, and refuse what cannot work."""

from dataclasses import dataclass
from typing import Any, TypeVar

from cotrain.config.base import Section
from cotrain.config.data import ARITHMETIC, GENERATED, HOUSE, Data
from cotrain.config.load import merge
from cotrain.config.policy import LAB_MODEL, Policy
from cotrain.config.study import SHARED_POLICY, START, Arm, Study
from cotrain.config.study import Role as RoleSettings
from cotrain.config.training import Train
from cotrain.config.validation import validate
from cotrain.core.roles import Prompt, Role, Voice
from cotrain.core.segments import Level
from cotrain.errors import UserError, suggest
from cotrain.methods import METHODS, methods_for
from cotrain.methods.base import Method, RoundMethod
from cotrain.methods.multi2 import AgentMethod
from cotrain.methods.searching import DialogueMethod
from cotrain.pipeline.phases import scheduled
from cotrain.pipeline.sweeps import Point, expand
from cotrain.tasks import TaskSpec

LAB_SOURCES = (*GENERATED, HOUSE)

S = TypeVar("S", bound=Section)


@dataclass(frozen=True)
class ResolvedArm:
    name: str
    parent: str  # its name in the study file
    levels: dict[str, str]  # where it lies in that arm's sweep
    method: str
    options: dict[str, Any]
    roles: dict[str, Role]  # those that play
    round_roles: dict[str, Role]  # those that also play outside evaluation
    examined_roles: dict[str, Role]  # those that play in evaluation
    known_roles: dict[str, Role]  # all of the task's, since SFT may teach a role that never plays
    policies: dict[str, Policy]
    train: Train
    rules: dict[str, Any]  # of a method that searches: the options that shape its dialogues
    tools: list[str]
    agents: dict[str, Level]  # in an environment: the level at which each role acts
    critics: list[str]  # the roles that have one

    @property
    def learns(self) -> bool:
        return issubclass(METHODS[self.method], RoundMethod)


def resolve_arms(study: Study) -> list[ResolvedArm]:
    """The selected arms. All are checked, selected or not."""
    task = TaskSpec.of(study)
    known = {role for kind in methods_for(task).values() for role in _possible(kind)}
    for role in study.roles:
        if role not in known:
            raise UserError(f"roles.{role}: unknown role; {suggest(role, known)}")
    if START in study.arms:
        raise UserError(f"arms.{START}: comparisons use this name for round 0; choose another")
    points = expand(study.arms)
    names = {*study.arms, *(point.name for point in points)}
    for name in study.only_arms or ():
        if name not in names:
            raise UserError(f"only_arms: there is no arm '{name}'; {suggest(name, names)}")
    arms = [_resolve(study, point, task) for point in points]
    return [arm for arm in arms if {arm.name, arm.parent} & set(study.only_arms or names)]


def is_label_free(study: Study) -> bool:
    """Whether some arm learns, and none from gold answers."""
    sources = {
        _layered(Train, study.train, point.arm.train).labels or kind.label_sources[0]
        for point in expand(study.arms)
        if issubclass(kind := METHODS.get(point.arm.method, Method), RoundMethod)
    }
    return bool(sources) and "gold" not in sources


def check_prompt(prompt: Prompt, default: str, key: str) -> None:
    usual, given = Prompt(default).placeholders, prompt.placeholders
    needed, possible = usual - {"step_count", "tools"}, usual | {"question"}
    if usual & {"response", "steps"}:
        possible |= {"response", "steps", "step_count"}
    if unknown := given - possible:
        raise UserError(f"{key}: {{{min(unknown)}}} cannot be filled in for this role")
    if missing := needed - given - ({"response"} if prompt.stepwise else set()):
        raise UserError(f"{key}: the prompt must contain {{{min(missing)}}}")


def _possible(kind: type[Method]) -> tuple[str, ...]:
    return (*kind.roles, *kind.labellers)


def _misfit(kind: type[Method], task: TaskSpec) -> str:
    if kind.needs_answers and not (task.acts or task.searches):
        return "needs short answers, which programs are not"
    if task.acts:
        return "does not act in an environment"
    if issubclass(kind, AgentMethod):
        return "needs an environment as data.source"
    return "does not search" if task.searches else "needs a `retrieval` section"


def _resolve(study: Study, point: Point, task: TaskSpec) -> ResolvedArm:
    arm, at = point.arm, f"arms.{point.name}"
    if arm.method not in METHODS:
        raise UserError(
            f"{at}.method: unknown method '{arm.method}'; {suggest(arm.method, METHODS)}"
        )
    if arm.method not in (fitting := methods_for(task)):
        cause = _misfit(METHODS[arm.method], task)
        raise UserError(f"{at}.method: {arm.method} {cause}; choose from {', '.join(fitting)}")
    kind = fitting[arm.method]
    voices = kind.voices(task.build())
    for role, settings in arm.roles.items():
        if role not in voices:
            raise UserError(f"{at}.roles.{role}: unknown role; {suggest(role, voices)}")
        if role not in _possible(kind):
            raise UserError(f"{at}.roles.{role}: the method {arm.method} has no such role")
        if settings is None and role not in kind.optional_roles:
            raise UserError(f"{at}.roles.{role}: the method {arm.method} needs this role")
    options = validate(kind.Options, arm.options, f"{at}.options")
    train = _layered(Train, study.train, arm.train)
    try:
        method = kind.of(task.build(), train, options)
    except UserError as error:
        raise UserError(f"{at}.options.{error}") from None
    train = _with_labels(train, method, arm.method, at)
    known_roles: dict[str, Role] = {}
    for role in voices:
        policy = role if _has_own_policy(kind, role) else SHARED_POLICY
        if lender := kind.borrowed_policies.get(role):
            policy = known_roles[lender].policy
        known_roles[role] = _role(study, point, role, voices, policy)
    labellers = kind.labellers if method.labels == "judge" else ()
    named = _possible(kind) if point.levels else (*kind.roles, *labellers)  # for other levels
    present = {role: known_roles[role] for role in named if arm.roles.get(role, True)}
    roles = {role: present[role] for role in present if role in (*method.cast(), *labellers)}
    policies = _policies(study, arm, kind, present, roles, at)
    in_rounds = {role: roles[role] for role in roles if role not in kind.evaluation_roles}
    credited = method.learners() if isinstance(method, RoundMethod) else tuple(roles)
    for name in policies.keys() - {roles[role].policy for role in roles if role in credited}:
        policies[name] = policies[name].model_copy(update={"frozen": True})
    learners = [r for r in in_rounds if r in credited and not policies[roles[r].policy].frozen]
    for role, speaker in roles.items():
        if speaker.prompt.chat and policies[speaker.policy].model == LAB_MODEL:
            raise UserError(f"{at}.roles.{role}.chat: the lab model has no chat template")
    if isinstance(method, RoundMethod):
        _check_objectives(method, roles, learners, at)
        train = scheduled(train, method, learners, at)
        _check_batch(train, study.data, at)
    searcher = method if isinstance(method, DialogueMethod) else None
    rules = set(searcher.Rules.model_fields if searcher else ())
    return ResolvedArm(
        name=point.name,
        parent=point.parent,
        levels=point.levels,
        method=arm.method,
        options=options.model_dump(exclude_defaults=True, exclude=kind.schedule_options),
        roles=roles,
        round_roles=in_rounds,
        examined_roles={role: roles[role] for role in roles if role in method.examined()},
        known_roles=known_roles,
        policies=policies,
        train=train,
        rules=options.model_dump(exclude_defaults=True, include=rules),
        tools=list(searcher.user_tools() if searcher else ()),
        agents=dict(kind.levels) if issubclass(kind, AgentMethod) else {},
        critics=[
            role
            for role in learners
            if isinstance(method, RoundMethod) and role in method.critics()
        ],
    )


def _has_own_policy(kind: type[Method], role: str) -> bool:
    return kind.separate_policies or role in kind.own_policies


def _with_labels(train: Train, method: Method, name: str, at: str) -> Train:
    """Without what goes without saying, so that equal arms share their jobs."""
    if not isinstance(method, RoundMethod):
        return train
    sources = [s for s in method.label_sources if s != "vote" or method.task.has_answers]
    if method.labels not in sources:
        raise UserError(
            f"{at}.train.labels: {name} cannot learn from '{method.labels}' on this task; "
            f"choose {' or '.join(sources)}"
        )
    unsaid = {"labels": method.labels == method.label_sources[0]}
    unsaid["votes"] = method.electorate(train.samples) == train.samples
    return train.model_copy(update={key: None for key, applies in unsaid.items() if applies})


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


def _layered(section: type[S], *layers: S | None) -> S:
    """Each layer overrides only the keys that its author wrote."""
    settings: dict[str, Any] = {}
    for layer in filter(None, layers):
        settings = merge(settings, layer.model_dump(exclude_unset=True))
    return section.model_validate(settings)


def _role(study: Study, point: Point, name: str, voices: dict[str, Voice], policy: str) -> Role:
    own, voice = point.arm.roles.get(name), voices[name]
    like = voice.like or name
    lent = _layered(RoleSettings, study.roles.get(like), point.arm.roles.get(like))
    # A prompt that was written for another job would quietly change this role's.
    other_job = {} if voices[like].template == voice.template else {"prompt": None}
    defaults = lent.model_copy(update={"policy": policy, **other_job})
    settings = _layered(RoleSettings, defaults, study.roles.get(name), own)
    prompt = Prompt(settings.prompt or voice.template, voice.opening, settings.chat)
    key = f"roles.{name}.prompt"
    check_prompt(prompt, voice.template, f"arms.{point.name}.{key}" if own and own.prompt else key)
    limits = settings.max_new_tokens, settings.max_context_tokens
    return Role(prompt, voice.stop, settings.policy, *limits)


def _policies(
    study: Study,
    arm: Arm,
    kind: type[Method],
    present: dict[str, Role],
    playing: dict[str, Role],
    at: str,
) -> dict[str, Policy]:
    declared = {SHARED_POLICY, *arm.policies, *(r for r in present if _has_own_policy(kind, r))}
    for name, role in present.items():
        if role.policy not in declared:
            raise UserError(
                f"{at}.roles.{name}.policy: '{role.policy}' is not under {at}.policies; "
                f"{suggest(role.policy, declared)}"
            )
    if idle := arm.policies.keys() - {role.policy for role in present.values()}:
        raise UserError(f"{at}.policies.{min(idle)}: no role is bound to this policy")
    bound = dict.fromkeys(role.policy for role in playing.values())
    policies = {
        name: _layered(Policy, study.policy, arm.policy, arm.policies.get(name)) for name in bound
    }
    for name, policy in policies.items():
        _check_policy(policy, study, policy_key(at, name))
    return policies


def policy_key(arm_key: str, name: str) -> str:
    """Where in the study file a policy's settings can be overridden, for messages."""
    return f"{arm_key}.policy" if name == SHARED_POLICY else f"{arm_key}.policies.{name}"


def _check_policy(policy: Policy, study: Study, at: str) -> None:
    if not policy.model:
        raise UserError(f"{at}.model: no model is set, here or under the top-level policy")
    if policy.model == LAB_MODEL and study.data.source not in LAB_SOURCES:
        raise UserError(f"{at}.model: the lab model needs data.source: {' or '.join(LAB_SOURCES)}")
    optimizer = policy.optimizer
    if optimizer.decay_steps is not None and optimizer.decay_steps <= optimizer.warmup_steps:
        raise UserError(f"{at}.optimizer.decay_steps: must be greater than warmup_steps")
    if policy.sft and policy.lora and policy.sft.lora not in ("policy", None, policy.lora):
        raise UserError(f"{at}.sft.lora: rounds go on with SFT's adapter, so it must equal lora")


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
