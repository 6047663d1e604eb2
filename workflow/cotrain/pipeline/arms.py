"""Give each arm the study's defaults, and refuse what cannot work."""

from dataclasses import dataclass
from typing import Any, TypeVar

from cotrain.config.base import Section
from cotrain.config.data import ARITHMETIC, Data
from cotrain.config.load import merge
from cotrain.config.policy import LAB_MODEL, Policy
from cotrain.config.study import SHARED_POLICY, START, Arm, Study
from cotrain.config.study import Role as RoleSettings
from cotrain.config.training import Train
from cotrain.config.validation import validate
from cotrain.core.roles import Prompt, Role
from cotrain.errors import UserError, suggest
from cotrain.methods import METHODS
from cotrain.methods.base import RoundMethod
from cotrain.tasks import TaskSpec
from cotrain.tasks.formats import CLOSING, OPENING

S = TypeVar("S", bound=Section)


@dataclass(frozen=True)
class ResolvedArm:
    name: str
    method: str
    options: dict[str, Any]
    roles: dict[str, Role]  # those that play
    known_roles: dict[str, Role]  # all of the task's, since SFT may teach a role that never plays
    policies: dict[str, Policy]
    train: Train

    @property
    def learns(self) -> bool:
        return issubclass(METHODS[self.method], RoundMethod)


def resolve_arms(study: Study) -> list[ResolvedArm]:
    """The selected arms. All are checked, selected or not."""
    templates = TaskSpec.of(study.data).build().prompts()
    for role in study.roles:
        if role not in templates:
            raise UserError(f"roles.{role}: unknown role; {suggest(role, templates)}")
    if START in study.arms:
        raise UserError(f"arms.{START}: comparisons use this name for round 0; choose another")
    for name in study.only_arms or ():
        if name not in study.arms:
            raise UserError(f"only_arms: there is no arm '{name}'; {suggest(name, study.arms)}")
    arms = [_resolve(study, name, arm, templates) for name, arm in study.arms.items()]
    return [arm for arm in arms if arm.name in (study.only_arms or study.arms)]


def check_prompt(prompt: Prompt, default: str, key: str) -> None:
    if unknown := prompt.placeholders - Prompt(default).placeholders:
        raise UserError(f"{key}: {{{min(unknown)}}} cannot be filled in for this role")
    if missing := Prompt(default).placeholders - prompt.placeholders:
        raise UserError(f"{key}: the prompt must contain {{{min(missing)}}}")


def _resolve(study: Study, name: str, arm: Arm, templates: dict[str, str]) -> ResolvedArm:
    at = f"arms.{name}"
    if arm.method not in METHODS:
        raise UserError(
            f"{at}.method: unknown method '{arm.method}'; {suggest(arm.method, METHODS)}"
        )
    method = METHODS[arm.method]
    for role, settings in arm.roles.items():
        if role not in templates:
            raise UserError(f"{at}.roles.{role}: unknown role; {suggest(role, templates)}")
        if role not in method.roles:
            raise UserError(f"{at}.roles.{role}: the method {arm.method} has no such role")
        if settings is None and role not in method.optional_roles:
            raise UserError(f"{at}.roles.{role}: the method {arm.method} needs this role")
    left_out = {role for role, settings in arm.roles.items() if settings is None}
    known_roles = {role: _role(study, name, role, templates[role]) for role in templates}
    roles = {role: known_roles[role] for role in method.roles if role not in left_out}
    options = validate(method.Options, arm.options, f"{at}.options")
    resolved = ResolvedArm(
        name=name,
        method=arm.method,
        options=options.model_dump(exclude_defaults=True),
        roles=roles,
        known_roles=known_roles,
        policies=_policies(study, arm, roles, at),
        train=_layered(Train, study.train, arm.train),
    )
    for role, speaker in roles.items():
        if speaker.prompt.chat and resolved.policies[speaker.policy].model == LAB_MODEL:
            raise UserError(f"{at}.roles.{role}.chat: the lab model has no chat template")
    if resolved.learns:
        _check_schedule(resolved)
        _check_batch(resolved, study.data)
    return resolved


def _layered(section: type[S], *layers: S | None) -> S:
    """Each layer overrides only the keys that its author wrote."""
    settings: dict[str, Any] = {}
    for layer in filter(None, layers):
        settings = merge(settings, layer.model_dump(exclude_unset=True))
    return section.model_validate(settings)


def _role(study: Study, arm: str, name: str, template: str) -> Role:
    own = study.arms[arm].roles.get(name)
    settings = _layered(RoleSettings, study.roles.get(name), own)
    prompt = Prompt(settings.prompt or template, OPENING[name], settings.chat)
    check_prompt(
        prompt, template, f"{f'arms.{arm}.' if own and own.prompt else ''}roles.{name}.prompt"
    )
    return Role(prompt, CLOSING[name], settings.policy, settings.max_new_tokens)


def _policies(study: Study, arm: Arm, roles: dict[str, Role], at: str) -> dict[str, Policy]:
    declared = {SHARED_POLICY, *arm.policies}
    for name, role in roles.items():
        if role.policy not in declared:
            raise UserError(
                f"{at}.roles.{name}.policy: '{role.policy}' is not under {at}.policies; "
                f"{suggest(role.policy, declared)}"
            )
    bound = dict.fromkeys(role.policy for role in roles.values())
    if idle := arm.policies.keys() - bound:
        raise UserError(f"{at}.policies.{min(idle)}: no role is bound to this policy")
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
    if policy.model == LAB_MODEL and study.data.source != ARITHMETIC:
        raise UserError(f"{at}.model: the lab model needs data.source: {ARITHMETIC}")
    optimizer = policy.optimizer
    if optimizer.decay_steps is not None and optimizer.decay_steps <= optimizer.warmup_steps:
        raise UserError(f"{at}.optimizer.decay_steps: must be greater than warmup_steps")
    if policy.sft and policy.lora and policy.sft.lora not in ("policy", None, policy.lora):
        raise UserError(f"{at}.sft.lora: rounds go on with SFT's adapter, so it must equal lora")


def _check_batch(arm: ResolvedArm, data: Data) -> None:
    """A file's size is known only once it is read, so there the first round checks this."""
    if data.source != ARITHMETIC:
        return
    total = data.arithmetic.problems
    sizes = (data.validation_size, data.test_size)
    left = total - sum(round(size * total if size < 1 else size) for size in sizes)
    if left < 1:
        raise UserError(f"data.test_size and data.validation_size take all {total} problems")
    if arm.train.problems_per_step > left:
        raise UserError(f"arms.{arm.name}.train.problems_per_step: there are only {left} problems")


def _check_schedule(arm: ResolvedArm) -> None:
    if all(policy.frozen for policy in arm.policies.values()):
        raise UserError(
            f"arms.{arm.name}: every policy is frozen; to evaluate only, use method sft"
        )
    for part, phases in (("warmup", arm.train.warmup), ("cycle", arm.train.cycle)):
        for role in (role for phase in phases for role in phase.learn):
            at = f"arms.{arm.name}.train.{part}"
            if role not in arm.roles:
                raise UserError(f"{at}: the method {arm.method} has no role '{role}'")
            if arm.policies[arm.roles[role].policy].frozen:
                raise UserError(f"{at}: '{role}' cannot learn, because its policy is frozen")
