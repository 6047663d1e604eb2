"""Tango's settings. The defaults are the paper's."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from cotrain.config.base import Section
from cotrain.core.credit import Estimator


class Alpha(Section):
    start: float = Field(0.1, ge=0, le=1)
    """The step advantage's share in the generator's first update."""
    end: float | None = Field(0.001, gt=0, le=1)
    """What it decays to, exponentially. `null` keeps it constant."""
    steps: PositiveInt = 300
    """The generator steps that this takes. It does not follow `rounds`."""

    def at(self, updates: int) -> float:
        if self.end is None or self.start == 0:
            return self.start
        return float(self.start * (self.end / self.start) ** min(updates / self.steps, 1))


class ReplaySettings(Section):
    share: float = Field(0, ge=0, le=1)
    """Of a verifier step's solutions, how many come from earlier steps."""
    capacity: PositiveInt = 4096
    """The latest solutions to keep."""


class TangoOptions(Section):
    warmup_steps: NonNegativeInt = 40
    """Steps in which only the verifier learns, before all others."""
    generator_steps: PositiveInt = 3
    """Ng, the generator's steps in each cycle."""
    verifier_steps: NonNegativeInt = 1
    """Nv, the verifier's."""
    alpha: Alpha = Alpha()
    estimator: Estimator = "grpo"
    """`grpo`, `rloo` or `reinforce++`, for both roles."""
    verifications: int | None = Field(None, ge=2)
    """Of each solution that the verifier learns from. The default is `train.samples`."""
    format_weight: NonNegativeFloat = 0.8
    """Of the format score, in the verifier's reward."""
    balance_classes: bool = True
    """Weigh the verifier's advantages by how rare right and wrong solutions are."""
    class_weights: Literal["sqrt", "equal"] = "sqrt"
    """The paper's `sqrt` still favours the common verdict. With `equal`, both pull alike."""
    step_rewards: Literal["verifier", "exact"] = "verifier"
    """`exact` takes them from the lab's task."""
    outcome_reward: Literal["grader", "verifier"] = "grader"
    """With `verifier`, the generator learns from its verdict, and never from `train.labels`."""
    replay: ReplaySettings = ReplaySettings()
