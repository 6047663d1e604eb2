"""ARR's adversarial outcome reward and its process advantage, as pure functions.

With f for a role's F1, and 0 without an answer, each role earns f + bonus * min(max(floor(5 * (f -
f_other)), 0), 4). The tokens of the verifier's <verify> and <response> spans also get
process_advantage * f_reasoner * exp(-H) * D * (2M - 1) * I, where:

- H is the span's mean entropy over the vocabulary, at the sampling temperature. vLLM reports none,
  so there the learner computes it, and for a frozen policy the mean surprise stands in.
- D is 1 if a passage of that search holds a gold answer. It is 0 in the closing turn.
- M is 1 if the span mentions a gold answer.
- I follows the entropy of the reasoner's last three thoughts: falling 1, up then down 0.8, level
  0.6, down then up 0.4, rising 0.2. A change of 0.1 or less is passed over.

The authors' code buckets each F1 before it subtracts, doubles the verifier's advantage, has other
scores for I, finds answers as substrings, and keeps D and M true once they are.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from cotrain.core.tags import block_spans
from cotrain.core.turns import Turn
from cotrain.grading.short_answers import mentions

BUCKETS = 5
LEVEL = 0.1  # a smaller change in entropy is no change

# By the directions in which the entropy changed, without the changes that were level.
_IMPACT = {(-1,): 1.0, (-1, -1): 1.0, (1, -1): 0.8, (): 0.6, (-1, 1): 0.4, (1,): 0.2, (1, 1): 0.2}


def lead(own: float, other: float) -> int:
    """Return how many fifths one F1 is above the other, from 0 to 4."""
    fifths = math.floor(round(BUCKETS * (own - other), 9))  # 0.6 - 0.4 is a whole fifth
    return min(max(fifths, 0), BUCKETS - 1)


def impact(reasoning: Sequence[Turn]) -> float:
    """Return how much surer the reasoner became over its last three thoughts."""
    entropies = [_entropy(turn, span) for turn in reasoning for span in _spans(turn, "think")]
    return trend_score(entropies[-3:])


def trend_score(entropies: Sequence[float]) -> float:
    changes = (round(later - earlier, 9) for earlier, later in pairwise(entropies))
    return _IMPACT[tuple(1 if change > 0 else -1 for change in changes if abs(change) > LEVEL)]


def process_advantages(turn: Turn, golds: Sequence[str], scale: float) -> list[tuple[int, float]]:
    """Put scale · exp(-H) · (2M - 1) on each token of each span of a verifier's turn."""
    values: dict[int, float] = {}
    for span in sorted([*_spans(turn, "verify"), *_spans(turn, "response")]):
        sign = 1 if mentions(turn.text[slice(*span)], golds) else -1
        tokens = turn.completion.tokens_of(*span)
        value = scale * math.exp(-_entropy(turn, span)) * sign
        values |= dict.fromkeys(range(tokens.start, tokens.stop), value)
    return list(values.items())


def _spans(turn: Turn, tag: str) -> list[tuple[int, int]]:
    return [(start, end) for start, end in block_spans(turn.text, tag) if start < end]


def _entropy(turn: Turn, span: tuple[int, int]) -> float:
    return fmean(turn.completion.uncertainties[turn.completion.tokens_of(*span)])
