"""The loss that DPO and reward models share: -log sigmoid of a signed sum of turns' log-ratios."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from cotrain.core.credit import Advantages
from cotrain.core.turns import Turn

Margin = Mapping[Turn, float]  # each turn's factor


def value(margin: Margin) -> float:
    return math.fsum(factor * math.fsum(turn.log_ratios) for turn, factor in margin.items())


def sigmoid(x: float) -> float:
    return math.exp(-_softplus(-x))


def logistic_descent(margins: Sequence[Margin]) -> Advantages:
    """The advantages whose policy gradient is exactly that of the margins' mean loss.

    By the chain rule, a turn's is minus the loss's slope in its log-probability. The learner
    averages over turns, which their number undoes.
    """
    values = list(map(value, margins))
    pulls: dict[Turn, float] = defaultdict(float)
    for margin, size in zip(margins, values, strict=True):
        for turn, factor in margin.items():
            pulls[turn] += factor * sigmoid(-size) / len(margins)
    if pulls:
        next(iter(pulls)).notes |= {
            "logistic_loss": fmean(_softplus(-size) for size in values),
            "positive_margins": fmean(size > 0 for size in values),
        }
    return {turn: [len(pulls) * pull] * len(turn.log_ratios) for turn, pull in pulls.items()}


def _softplus(x: float) -> float:
    return max(x, 0) + math.log1p(math.exp(-abs(x)))
