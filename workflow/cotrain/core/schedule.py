"""What a step uses. Each is a function of the step's number, so a resumed run needs no state.

Steps count from 1, and go on across rounds.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

from cotrain.config.policy import Optimizer
from cotrain.config.training import Train
from cotrain.core.seeds import rng


def learning_roles(train: Train, roles: Iterable[str], step: int) -> list[str]:
    position = step - 1
    warmup_steps = sum(phase.steps for phase in train.warmup)
    if position < warmup_steps:
        phases = train.warmup
    elif train.cycle:
        phases = train.cycle
        position = (position - warmup_steps) % sum(phase.steps for phase in phases)
    else:
        return list(roles)
    return [phase for phase in phases for _ in range(phase.steps)][position].learn


def problem_indices(available: int, per_step: int, seed: int, step: int) -> list[int]:
    """Each epoch has its own shuffle. Its remainder is skipped, so no step repeats a problem."""
    epoch, batch = divmod(step - 1, available // per_step)
    return _shuffled(available, seed, epoch)[batch * per_step : (batch + 1) * per_step]


def learning_rate(settings: Optimizer, step: int) -> float:
    if step <= settings.warmup_steps:
        return settings.learning_rate * step / settings.warmup_steps
    if settings.decay_steps is None:
        return settings.learning_rate
    elapsed = (step - 1 - settings.warmup_steps) / (settings.decay_steps - settings.warmup_steps)
    return settings.learning_rate * (1 + math.cos(math.pi * min(elapsed, 1))) / 2


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int, epoch: int) -> list[int]:
    return rng(seed, "problem order", epoch).sample(range(count), count)
