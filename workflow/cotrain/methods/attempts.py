"""AlphaProof's choice of the theorems to attempt, and of each attempt's budget.

A theorem's weight is 1 for eight attempts. Then it is 0.1 if none was a proof, 0.001 if the last 12
all were, and else 1. A disproved theorem has 0, and failures raise the budget.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

TRUSTED_AFTER, MASTERED_AFTER, REMEMBERED = 8, 12, 25  # attempts
GROWTH = 1.17  # of the budget, for each recent failure


@dataclass(frozen=True)
class Record:
    recent: tuple[bool, ...] = ()  # whether each of the latest attempts proved it
    proved: bool = False
    disproved: bool = False

    def after(self, succeeded: bool, is_disproof: bool) -> "Record":
        proved = succeeded and not is_disproof
        # That a proved theorem has no disproof says nothing about how hard it is.
        recent = (
            self.recent if is_disproof and self.proved else (*self.recent, proved)[-REMEMBERED:]
        )
        return Record(recent, self.proved or proved, self.disproved or (succeeded and is_disproof))

    @property
    def weight(self) -> float:
        if self.disproved:
            return 0
        if len(self.recent) < TRUSTED_AFTER:
            return 1
        if not self.proved:
            return 0.1
        return 0.001 if self.recent[-MASTERED_AFTER:] == (True,) * MASTERED_AFTER else 1

    def budget(self, fewest: int, most: int) -> int:
        return min(round(fewest * GROWTH ** self.recent.count(False)), max(most, fewest))


def weighted_sample(weights: Sequence[float], count: int, chance: random.Random) -> list[int]:
    """Draw distinct places in proportion to their weights. One of 0 is never drawn."""
    waits = [(chance.expovariate(weight), place) for place, weight in enumerate(weights) if weight]
    return [place for _, place in sorted(waits)[:count]]
