"""Rewards that a study adds to those of a method: weighted, named, and scored in batches."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cotrain.core.problem import Problem
from cotrain.core.turns import Turn

REWARD = "reward"  # the weighted sum's name in the tables; each part's is `reward/NAME`
OWN = "own"  # among a turn's rewards, the name of a function that was given without a list
OVERLONG = "overlong"
LARGEST = 1e30  # well inside float32, in which the learner computes


@dataclass(frozen=True)
class Sample:
    """One turn to reward."""

    problem: Problem  # with its gold and all its columns
    shown: Problem  # as the arm's method sees it
    text: str
    token_ids: Sequence[int] | None


@dataclass
class Score:
    value: float | None  # None for a sample that the reward does not cover
    details: dict[str, float] = field(default_factory=dict)  # further numbers to log


@dataclass(frozen=True)
class WeightedReward:
    name: str
    weight: float
    score: Callable[[Sequence[Sample], int], list[Score]]  # given the steps taken so far
    is_alone: bool = False


def is_reward(metric: str) -> bool:
    """Return whether a held-out metric is a reward, and so no share between 0 and 1."""
    return metric.removeprefix("sampled_").partition("/")[0] == REWARD


def is_number(value: Any, largest: float = LARGEST) -> bool:
    """Return whether the value is a number no further from zero than `largest`. NaN is none."""
    try:
        return math.fabs(value) <= largest
    except (TypeError, ValueError, OverflowError):
        return False


def score_samples(
    rewards: Sequence[WeightedReward], samples: Sequence[Sample], steps: int
) -> list[tuple[dict[str, float], dict[str, float]]]:
    """Return each sample's weighted rewards, and what to log of them before weighting."""
    found: list[tuple[dict[str, float], dict[str, float]]] = [({}, {}) for _ in samples]
    for reward in rewards if samples else ():
        name = f"{REWARD}/{reward.name}"
        for (parts, notes), score in zip(found, reward.score(samples, steps), strict=True):
            notes |= {f"{name}/{detail}": value for detail, value in score.details.items()}
            if score.value is not None:
                parts[OWN if reward.is_alone else name] = reward.weight * score.value
                notes |= dict.fromkeys([name, *[f"{OWN}_{REWARD}"] * reward.is_alone], score.value)
    return found


def add_rewards(
    rewards: Sequence[WeightedReward], samples: Mapping[Turn, Sample], steps: int
) -> None:
    """Add the rewards to those that one role's turns have from their method."""
    scored = score_samples(rewards, list(samples.values()), steps)
    for turn, (parts, notes) in zip(samples, scored, strict=True):
        turn.rewards, turn.notes = turn.rewards | parts, turn.notes | notes
    covered = {turn.sample for turn in samples if turn.rewards}
    for turn in samples:
        turn.unscored = turn.sample not in covered
        turn.notes["unscored"] = turn.unscored


def overlong_reward(turn: Turn, buffer: int, penalty: float) -> float:
    """Return DAPO's soft penalty, which is 0 until the last `buffer` tokens of a turn's limit."""
    excess = len(turn.completion.token_ids) - (turn.request.max_new_tokens - buffer)
    return -penalty * excess / buffer if excess > 0 else 0.0
