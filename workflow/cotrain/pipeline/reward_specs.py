"""An arm's own rewards, as rounds and scoring jobs hold them."""

from typing import Any

from pydantic import Field

from cotrain.config.base import Section
from cotrain.core.reward_functions import RewardFunction
from cotrain.core.rewards import REWARD
from cotrain.core.user_code import FOR_A_KEY, UserCode
from cotrain.pipeline.keys import WeightsRef
from cotrain.store.digests import digest_of


class RewardSpec(Section):
    name: str
    weight: float = 1
    function: UserCode | None = None
    model: WeightsRef | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    conversational: bool | None = None
    label: str | None = None
    max_steps: int | None = None  # of the run, for a function that reads it

    def caller(self, role: str) -> RewardFunction:
        assert self.function
        options = self.arguments, self.conversational, self.max_steps
        return RewardFunction(self.function.load(), self.setting(role), *options)

    def setting(self, role: str) -> str:
        return f"rewards.{role}: {self.name}"


# By role. Code alone is a function that the study file names without a list.
Rewards = dict[str, UserCode | list[RewardSpec]]


def listed(rewards: UserCode | list[RewardSpec]) -> list[RewardSpec]:
    if isinstance(rewards, UserCode):
        return [RewardSpec(name=rewards.name, function=rewards)]
    return rewards


def meanings_of(rewards: UserCode | list[RewardSpec]) -> dict[str, object]:
    """Return what a role's rewards compute, by their metrics. Weights matter only to the sum."""
    meanings: dict[str, object] = {}
    parts = []
    for spec in listed(rewards):
        what = spec.model_dump(exclude={"name", "weight", "max_steps"}, context=FOR_A_KEY)
        meanings[f"{REWARD}/{spec.name}"] = digest = digest_of(what)
        parts += [(digest, spec.weight)] * bool(spec.weight)
    return meanings | {REWARD: sorted(parts)}
