"""Rows for supervised tuning."""

from collections.abc import Sequence
from dataclasses import dataclass

from cotrain.core.turns import Completion

NO_LOSS = -100


@dataclass(frozen=True)
class Example:
    ids: list[int]
    labels: list[int]  # the ids again, or NO_LOSS

    @classmethod
    def of(cls, turns: Sequence[Completion], end: Sequence[int] = ()) -> "Example":
        """Join the turns of one context into a row, with loss on what they wrote alone."""
        labels: list[int] = []
        for turn in turns:
            labels += [NO_LOSS] * (len(turn.prompt_ids) - len(labels)) + list(turn.token_ids)
        return cls([*turns[-1].prompt_ids, *turns[-1].token_ids, *end], [*labels, *end])
