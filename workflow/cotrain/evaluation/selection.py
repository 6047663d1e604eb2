"""Picking one of a problem's samples: by vote, or by the evaluator. Ties count by their mean."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TypeVar

from cotrain.core.votes import answer_clusters

T = TypeVar("T")


def majority(votes: Sequence[T], same: Callable[[T, T], bool], right: Callable[[T], bool]) -> float:
    """Return the chance that the most common answer is right."""
    found = answer_clusters(votes, same)
    return best([(len(party), right(party[0])) for party in found]) if found else 0


def best(candidates: Sequence[tuple[float, bool]]) -> float:
    """Return the chance that the one with the highest score is right."""
    top = max(score for score, _ in candidates)
    return fmean(right for score, right in candidates if score == top)
