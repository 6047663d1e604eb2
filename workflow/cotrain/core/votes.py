"""Majority votes among answers that may be equal without being spelt alike."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def answer_clusters(votes: Iterable[T], same: Callable[[T, T], bool]) -> list[list[T]]:
    """Group equal answers, the largest group first. Ties keep the order of their first votes."""
    found: list[list[T]] = []
    for vote in votes:
        if party := next((party for party in found if same(vote, party[0])), None):
            party.append(vote)
        else:
            found.append([vote])
    return sorted(found, key=len, reverse=True)
