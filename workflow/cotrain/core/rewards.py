"""Rewards that a user's functions add to those of a method."""

import math
from collections.abc import Callable, Mapping
from numbers import Real

from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.errors import UserError

OWN = "own"  # its name among a turn's rewards

Reward = Callable[[Problem, str], float]


def add_rewards(episode: Episode, rewards: Mapping[str, Reward]) -> None:
    """`rewards` are by role. Their mean is logged, since a method's `reward` includes them."""
    for turn in episode.turns:
        if turn.role in rewards and turn.replayed_version is None:
            value = rewards[turn.role](episode.problem, turn.text)
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise UserError(
                    f"rewards.{turn.role}: it must return a finite number, not {value!r:.60}"
                )
            turn.rewards = turn.rewards | {OWN: float(value)}
            turn.notes = turn.notes | {f"{OWN}_reward": float(value)}
