"""Find an arm's own rewards, and refuse those that cannot be called or would have no effect."""

import inspect
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cotrain.config.rewards import Reward
from cotrain.core.user_code import UserCode
from cotrain.core.weights import adapter_settings
from cotrain.errors import UserError, blaming, suggest
from cotrain.methods.solving import SolvingMethod
from cotrain.pipeline.arms import ResolvedArm
from cotrain.pipeline.keys import Ref, WeightsRef
from cotrain.pipeline.locations import find_callable, find_model
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.reward_specs import Rewards, RewardSpec
from cotrain.pipeline.user_files import used_by


def plan_rewards(plan: Plan, arm: ResolvedArm, rounds: int, roots: Sequence[Path]) -> Rewards:
    rewards: Rewards = {}
    for role, given in arm.rewards.items():
        at = f"arms.{arm.name}.rewards.{role}"
        _check_role(role, arm, at)
        own = [Reward(function=given)] if isinstance(given, str) else given
        specs = [_spec(plan, reward, arm.steps_after(rounds), roots, at) for reward in own]
        for name, count in Counter(spec.name for spec in specs).items():
            if count > 1:
                raise UserError(f"{at}: two rewards are called '{name}'; give each a `name`")
        with blaming(f"arms.{arm.name}."):
            for spec in (spec for spec in specs if spec.function):
                spec.caller(role).needed_columns()
        is_alone = isinstance(given, str) and specs[0].max_steps is None
        rewards[role] = specs[0].function if is_alone and specs[0].function else specs
    return rewards


def _check_role(role: str, arm: ResolvedArm, at: str) -> None:
    """Accept the roles that learn from rewards, or if there are none, those that are evaluated."""
    method, roles = arm.built, list(arm.examined_roles)
    if learners := [name for name in arm.learners if arm.learns and method.voices()[name].samples]:
        if not isinstance(method, SolvingMethod):
            raise UserError(f"{at.rpartition('.')[0]}: only methods that label solutions take them")
        roles = learners
    if role not in roles:
        raise UserError(f"{at}: it is no role that learns from rewards; {suggest(role, roles)}")


def _spec(plan: Plan, reward: Reward, steps: int, roots: Sequence[Path], at: str) -> RewardSpec:
    settings = reward.model_dump(include={"weight", "arguments", "conversational", "label"})
    if reward.function:
        code = find_callable(reward.function, roots, at)
        horizon = max(steps, 1) if _may_anneal(code) else None
        return RewardSpec(
            name=reward.name or code.name, function=code, max_steps=horizon, **settings
        )
    assert reward.model
    folder = find_model(reward.model, roots, f"{at}.model")
    if folder and adapter_settings(folder):
        raise UserError(f"{at}.model: {reward.model} is an adapter; merge it into its base first")
    base = plan.add_model(folder) if folder else Ref(kind="hub", name=reward.model)
    name = reward.name or re.sub(r"[^\w.+-]", "-", Path(reward.model).name)
    return RewardSpec(name=name, model=WeightsRef(base=base, revision=reward.revision), **settings)


def _may_anneal(code: UserCode) -> bool:
    """Return whether a function may go by the run's length, which is then part of its keys."""
    texts = [
        (Path(code.file).parent / name).read_text(errors="replace") for name in code.neighbours
    ]
    with suppress(OSError, TypeError):  # it has no source, or is an object
        texts.append(inspect.getsource(code.load()))
    texts.append(used_by(code.source, code.name))
    return all(any(word in text for text in texts) for word in ("trainer_state", "max_steps"))
