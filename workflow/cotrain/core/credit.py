"""Pure functions from rewarded turns to advantages."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from cotrain.core.turns import Turn

EPSILON = 1e-4

Advantages = dict[Turn, list[float]]  # one value for each sampled token
Key = Callable[[Turn], Hashable]


def standardise(rewards: Sequence[float]) -> list[float]:
    """(r - mean) / (sample standard deviation + ε), and exactly zero if all rewards agree."""
    if min(rewards) == max(rewards):
        return [0.0] * len(rewards)
    mean = math.fsum(rewards) / len(rewards)
    deviation = math.sqrt(math.fsum((r - mean) ** 2 for r in rewards) / (len(rewards) - 1))
    return [(reward - mean) / (deviation + EPSILON) for reward in rewards]


def group_by(turns: Iterable[Turn], key: Key) -> list[list[Turn]]:
    groups: dict[Hashable, list[Turn]] = defaultdict(list)
    for turn in turns:
        groups[key(turn)].append(turn)
    return list(groups.values())


def group_relative(turns: Iterable[Turn], key: Key) -> Advantages:
    """GRPO's advantage: a turn's reward standardised within its group, on all of its tokens."""
    return {
        turn: [score] * len(turn.completion.token_ids)
        for group in group_by(turns, key)
        for turn, score in zip(group, standardise([turn.reward for turn in group]), strict=True)
    }


def balance_classes(advantages: Mapping[Turn, list[float]], key: Key) -> Advantages:
    """Give each class the same total weight, at a mean weight of 1.

    This scales advantages and not rewards, because standardising would undo the latter.
    """
    sizes = Counter(map(key, advantages))
    weights = {label: len(advantages) / (len(sizes) * size) for label, size in sizes.items()}
    return {
        turn: [weights[key(turn)] * value for value in values]
        for turn, values in advantages.items()
    }
