"""What happens in a round, and what it may cost."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cotrain.config.base import Section


class Phase(Section):
    learn: list[str] = Field(min_length=1)
    """The roles whose turns are trained on."""
    steps: PositiveInt = 1


class Loss(Section):
    kl: NonNegativeFloat = 0.01
    """The weight of the KL term."""
    unbiased_kl: bool = True
    """Weigh the KL estimate by the importance ratio, which makes its gradient unbiased."""
    clip: float = Field(0.2, gt=0, lt=1)
    """How far the importance ratio may leave 1."""
    average: Literal["sequence", "token"] = "sequence"
    """Whether each turn or each token weighs the same."""
    mask_truncated: bool = False
    """Leave turns that ran out of tokens out of the loss."""


class Train(Section):
    steps_per_round: PositiveInt = 50
    problems_per_step: PositiveInt = 8
    samples: int = Field(8, ge=2)
    """Solutions of each problem: the group that advantages compare."""
    temperature: PositiveFloat = 1
    """For all roles. There is no top-k or top-p, since the loss could not correct for them."""
    updates_per_step: PositiveInt = 1
    """Optimiser steps on each batch of turns."""
    loss: Loss = Loss()
    warmup: list[Phase] = Field(default_factory=list)
    """Phases that run once, first."""
    cycle: list[Phase] = Field(default_factory=list)
    """Phases that then repeat. By default all roles learn at every step."""


class Compute(Section):
    """None of these is part of a cache key."""

    micro_batch: PositiveInt = 8
    """Sequences in one backward pass."""
    sampling_batch: PositiveInt = 64
    """Sequences sampled at once."""
    gradient_checkpointing: bool = False
    """Saves memory by recomputing activations."""
    checkpoint_seconds: NonNegativeFloat = 600
    """Time between checkpoints, and at most a quarter of the job's time limit."""
    keep_checkpoints: int = Field(2, ge=2)
    """How many of a run's latest checkpoints keep their optimiser state."""


class Request(Section):
    threads: PositiveInt | None = None
    gpu: NonNegativeInt | None = None
    mem_mb: PositiveInt | None = None
    runtime: PositiveInt | None = None
    """The time limit, in minutes."""
