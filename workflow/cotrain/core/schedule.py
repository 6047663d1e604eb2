"""What a step uses. Each is a function of the step's number, so a resumed run needs no state.

Steps count from 1, and go on across rounds.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from cotrain.config.policy import Optimizer
from cotrain.config.training import Phase, Train
from cotrain.core.seeds import derive_seed, rng


@dataclass(frozen=True)
class Step:
    number: int
    learning: Sequence[str]  # roles
    taken: Mapping[str, int]  # by role, the earlier steps in which it was to learn
    seed: int
    versions: Mapping[str, int] = field(default_factory=dict)  # of the policies that learn


class Schedule:
    """Steps that count and the others each have their own order of problems and their own seeds.

    Arms with equal seeds therefore meet the same problems and draws in their nth counted step.
    """

    def __init__(self, train: Train, roles: Sequence[str], seed: int) -> None:
        self._train, self._roles, self._seed = train, roles, seed
        self._warmup = _spelled_out(train.warmup)
        self._cycle = _spelled_out(train.cycle) or [list(roles)]

    def step(self, number: int) -> Step:
        after_warmup = number - 1 - len(self._warmup)
        if after_warmup < 0:
            learning = self._warmup[number - 1]
        else:
            learning = self._cycle[after_warmup % len(self._cycle)]
        taken = {role: self.taken({role}, number - 1) for role in self._roles}
        seed, place = self._stream(number)
        return Step(number, learning, taken, derive_seed(seed, "step", place))

    def phase(self, number: int) -> str:
        """Name the part of the schedule that a step belongs to."""
        if number <= len(self._warmup):
            return f"warm-up {number}/{len(self._warmup)}"
        place, length = (number - 1 - len(self._warmup)) % len(self._cycle) + 1, len(self._cycle)
        return f"cycle {place}/{length}" if length > 1 else "training"

    def problems(self, number: int, available: int) -> list[int]:
        return problem_indices(available, self._train.problems_per_step, *self._stream(number))

    def spares(self, number: int, available: int) -> list[int]:
        """Return the other problems that a step may draw, if some of its own teach nothing."""
        train, own = self._train, set(self.problems(number, available))
        count = min(available, train.problems_per_step * (1 + train.max_refills))
        drawn = rng(*self._stream(number), "spare problems").sample(range(available), count)
        return [index for index in drawn if index not in own]

    def counted(self, steps: int) -> int:
        """Return how many of the first `steps` count."""
        return self.taken({self._train.count}, steps) if self._train.count else steps

    def round(self, number: int) -> range:
        """Return a round's steps. One that does not count goes with the counted one before it."""
        return range(self._end_of(number - 1) + 1, self._end_of(number) + 1)

    def _end_of(self, number: int) -> int:
        counted = number * self._train.steps_per_round
        beyond = len(self._warmup) + (counted + 1) * len(self._cycle) + 1
        return number and bisect_right(range(beyond), counted, key=self.counted) - 1

    def taken(self, roles: set[str], steps: int) -> int:
        """Count the steps, among the first `steps`, in which any of these roles is to learn."""
        cycles, rest = divmod(max(steps - len(self._warmup), 0), len(self._cycle))
        once = self._warmup[:steps] + self._cycle[:rest]
        a_cycle = sum(not roles.isdisjoint(step) for step in self._cycle)
        return sum(not roles.isdisjoint(step) for step in once) + cycles * a_cycle

    def _stream(self, number: int) -> tuple[int, int]:
        """Return the seed of this step's kind, and its place among them."""
        counted = self.counted(number)
        if counted > self.counted(number - 1):
            return self._seed, counted
        return derive_seed(self._seed, "uncounted"), number - counted


def _spelled_out(phases: Sequence[Phase]) -> list[list[str]]:
    return [phase.learn for phase in phases for _ in range(phase.steps)]


def problem_indices(available: int, per_step: int, seed: int, step: int) -> list[int]:
    """Return a step's problems. Each epoch is shuffled anew, and its remainder is skipped."""
    epoch, batch = divmod(step - 1, available // per_step)
    return _shuffled(available, seed, epoch)[batch * per_step : (batch + 1) * per_step]


def learning_rate(settings: Optimizer, step: int) -> float:
    if step <= settings.warmup_steps:
        return settings.learning_rate * step / settings.warmup_steps
    if settings.decay_steps is None:
        return settings.learning_rate
    elapsed = (step - 1 - settings.warmup_steps) / (settings.decay_steps - settings.warmup_steps)
    return settings.learning_rate * (1 + math.cos(math.pi * min(elapsed, 1))) / 2


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    return rng(seed, "problem order", epoch).sample(range(count), count)
