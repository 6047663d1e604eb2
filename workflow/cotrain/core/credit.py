"""Pure functions from rewarded turns to advantages."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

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


def class_balanced(turns: Iterable[Turn], key: Key, label: Callable[[Turn], bool]) -> Advantages:
    """Group-relative advantages, scaled so that both labels carry the same total weight.

    The scale is on advantages, because standardising would undo one on rewards. A turn alone in
    its group has no advantage, so it does not count for its label: the rare label's turns are
    alone most often, and would lose their share. If one label is left without turns, the other
    could only teach a bias, and all advantages are zero.
    """
    groups = group_by(turns, key)
    sizes = Counter(label(turn) for group in groups if len(group) > 1 for turn in group)
    weights = {name: sizes.total() / (2 * size) for name, size in sizes.items() if len(sizes) == 2}
    return {
        turn: [weights.get(label(turn), 0) * value for value in values]
        for group in groups
        for turn, values in group_relative(group, key).items()
    }
