"""Rewards that a user's functions add to those of a method."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.errors import UserError

OWN = "own"  # its name among a turn's rewards
LARGEST = 1e30  # well inside float32, in which the learner computes

Reward = Callable[[Problem, str], float]


def is_number(value: Any, largest: float = LARGEST) -> bool:
    """Return whether the value is a number no further from zero than `largest`. NaN is none."""
    try:
        return math.fabs(value) <= largest
    except (TypeError, ValueError, OverflowError):
        return False


def add_rewards(episode: Episode, rewards: Mapping[str, Reward]) -> None:
    """Add each role's own reward, and log it apart, since a method's `reward` includes it."""
    for turn in episode.turns:
        if turn.role in rewards and turn.replayed_version is None:
            value = rewards[turn.role](episode.problem, turn.text)
            if not is_number(value):
                raise UserError(
                    f"rewards.{turn.role}: it must return a finite number, not {value!r:.60}; "
                    f"the limit is ±{LARGEST:g}"
                )
            turn.rewards = turn.rewards | {OWN: float(value)}
            turn.notes = turn.notes | {f"{OWN}_reward": float(value)}
