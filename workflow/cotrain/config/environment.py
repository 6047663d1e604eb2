"""A text environment, and the trajectories that are collected from it."""

from typing import Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cotrain.config.base import Section


class Trajectories(Section):
    variations: PositiveInt | None = None
    """Training variations to collect from. The default is all, or none if there are `files`."""
    perturbed: NonNegativeInt = 1
    """For each expert episode, so many with stray actions."""
    failed: NonNegativeInt = 1
    """And so many with a slip, which usually makes them fail."""
    slip_rate: float = Field(0.3, ge=0, le=1)
    """In those, the share of subtasks with a slip. One always has."""
    planner_slips: float = Field(0, ge=0, le=1)
    """The share of slips that leave out a whole subtask. The others are the executor's."""
    files: str | None = None
    """A folder with your own `high_data/expert.json` and `low_data/expert.json`."""


class Environment(Section):
    tasks: list[str] | None = Field(None, min_length=1)
    """The task types to train on. The default is all but the unseen ones."""
    unseen_tasks: list[str] = Field(default_factory=list)
    """Task types that are only evaluated."""
    games: str | None = None
    """ALFWorld's games, as a folder or an archive."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Further arguments of the environment's class."""
    observation_words: PositiveInt | None = None
    """Show only so many words of an observation."""
    trajectories: Trajectories = Trajectories()


class Critic(Section):
    discount: float = Field(0.99, ge=0, le=1)
    expectile: float = Field(0.7, gt=0, lt=1)
    """τ. At 0.5, V is the mean of Q over the stored actions, and towards 1 their maximum."""
    target_rate: float = Field(0.36, gt=0, le=1)
    """How far the target copies move towards the heads after each update."""
    learning_rate: PositiveFloat = 1e-4
    updates: PositiveInt = 1
    """Of the heads in each step. They cost little beside the policy's forward pass."""


class Workers(Section):
    workers: PositiveInt = 2
    """Processes that run environments."""
    episodes_per_worker: PositiveInt = 8
    """Episodes that each holds at once. Their turns are sampled as one batch."""
    timeout: PositiveFloat = 120
    """Seconds for one call, after which its worker is restarted."""
