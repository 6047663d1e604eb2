"""The stages that a method can declare. They run in order, before round 1."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cotrain.core.play import Episode
from cotrain.core.turns import Turn


@dataclass(frozen=True)
class Dataset:
    """Plays each training problem, and keeps the turns that `play` returns."""

    play: Callable[[Episode], Awaitable[Sequence[Turn]]]
    reads: tuple[str, ...] = ()  # earlier data sets, whose rows `episode.info` holds by name
    problems: int | None = None  # the first so many
    temperature: float = 1


@dataclass(frozen=True)
class Fit:
    """Tunes a role's policy on the turns of data sets. Later stages play with the result."""

    role: str
    data: tuple[str, ...]
    afresh: bool = False  # whether it starts from the weights that the first stage had
    settings: Mapping[str, Any] = field(default_factory=dict)  # which override the policy's `sft`


Stage = Dataset | Fit
