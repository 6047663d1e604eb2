"""Refuse settings of the policy gradient that would be wrong for an arm, or do nothing."""

from collections.abc import Mapping

from cotrain.config.training import Train
from cotrain.core.roles import Role
from cotrain.errors import UserError
from cotrain.methods.base import LATE_REWARDS, Method
from cotrain.methods.solving import SolvingMethod


def check_recipe(train: Train, method: Method, learners: Mapping[str, Role], at: str) -> None:
    sampling = {name: role for name, role in learners.items() if method.voices()[name].samples}
    for name, role in learners.items():
        if role.top_k or role.top_p < 1:
            setting = "top_k" if role.top_k else "top_p"
            raise UserError(
                f"{at}.roles.{name}.{setting}: this role learns, and the loss could not correct "
                f"for it; set evaluation.{setting} instead"
            )
    for name, role in sampling.items():
        if train.overlong_buffer > role.max_new_tokens:
            raise UserError(f"{at}.train.overlong_buffer: it exceeds max_new_tokens of '{name}'")
    if train.overlong_buffer and not (sampling and isinstance(method, SolvingMethod)):
        raise UserError(f"{at}.train.overlong_buffer: only methods that reward solutions take it")
    if train.dynamic_sampling and (not sampling or method.overrides("select_problems")):
        cause = "chooses its own problems" if sampling else "learns from no samples' rewards"
        raise UserError(f"{at}.train.dynamic_sampling: its method {cause}; set it to false")
    if train.dynamic_sampling and not method.rewards_in_play:
        raise UserError(f"{at}.train.dynamic_sampling: {LATE_REWARDS}")
    if train.minibatches > (most := train.problems_per_step * (train.samples if sampling else 1)):
        raise UserError(f"{at}.train.minibatches: a step has only {most} samples to split")
