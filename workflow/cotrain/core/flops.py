"""The arithmetic that a pass of a model needs, which is the basis `compute`.

It counts products with weights and attention, with each distinct prompt once and nothing
recomputed. No setting under `compute`, and no number of ranks, changes it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cotrain.core.turns import Completion, Request, Sampler


@dataclass(frozen=True)
class Shape:
    body: int  # weights that each token is multiplied with, those of an adapter included
    head: int  # further weights for each token that is predicted
    attention: int  # the widths of all layers' queries, summed
    learning: int | None = None  # of `body`, if only an adapter learns

    def forward(self, completions: Iterable[Completion]) -> int:
        """Return the cost of sampling these completions, or of reading their probabilities."""
        return self._cost(completions, self.body, self.head, self.attention)

    def update(self, completions: Iterable[Completion]) -> int:
        """Return the cost of a forward and a backward pass. A frozen weight needs no gradient."""
        if self.learning is None:
            return 3 * self.forward(completions)
        body = 2 * self.body + self.learning
        return self._cost(completions, body, 2 * self.head, 3 * self.attention)

    def reading(self, tokens: int) -> int:
        """Return the cost of reading one text for a single score."""
        return 2 * self.body * tokens + 4 * self.attention * _pairs(0, tokens)

    @staticmethod
    def _cost(completions: Iterable[Completion], body: int, head: int, attention: int) -> int:
        written = [completion for completion in completions if completion.token_ids]
        prompts = {tuple(completion.prompt_ids) for completion in written}
        # A completion's last token is predicted, and never read.
        spans = [(0, len(prompt)) for prompt in prompts]
        spans += [(len(c.prompt_ids), len(c.token_ids) - 1) for c in written]
        read, predicted = sum(n for _, n in spans), sum(len(c.token_ids) for c in written)
        pairs = sum(_pairs(*span) for span in spans)
        return 2 * body * read + 2 * head * predicted + 4 * attention * pairs


@dataclass
class Meter:
    flops: int = 0

    def take(self) -> int:
        """Return what has been counted since the last call."""
        counted, self.flops = self.flops, 0
        return counted


@dataclass(frozen=True)
class Metered:
    """A sampler whose arithmetic is counted."""

    sampler: Sampler
    shape: Shape
    meter: Meter

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        completions = self.sampler.sample(requests)
        self.meter.flops += self.shape.forward(completions)
        return completions


def _pairs(before: int, tokens: int) -> int:
    """Count the queries and keys that meet, when so many tokens follow so many others."""
    return tokens * before + tokens * (tokens + 1) // 2
