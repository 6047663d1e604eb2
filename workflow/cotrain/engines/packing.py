"""Many sequences in one row without padding, in which each prompt appears once.

A sequence that continues the one before it, as the turns of a dialogue do, extends it in place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

# Attention runs on padded blocks of similar segments. Another block starts past this much waste.
PADDING_ALLOWED = 1.3
NEGLIGIBLE_AREA = 1 << 15  # pairs of tokens


@dataclass(frozen=True)
class Segment:
    """Tokens of the row that attend to their prefix, and causally to each other."""

    own: range
    prefix: range = range(0)

    @property
    def keys(self) -> list[int]:
        return [*self.prefix, *self.own]

    @property
    def length(self) -> int:
        return len(self.prefix) + len(self.own)


class Block:
    """Segments as a batch. Padding is on the right, where causality hides it."""

    def __init__(self, segments: Sequence[Segment], device: torch.device) -> None:
        self.queries = _padded([segment.own for segment in segments], device)
        self.keys = _padded([segment.keys for segment in segments], device)
        self.segments = segments
        self._masks: dict[int | None, torch.Tensor | None] = {}

    def mask(self, window: int | None) -> torch.Tensor | None:
        """Return [segments, 1, queries, keys], or None where plain causal attention is right."""
        if window not in self._masks:
            self._masks[window] = self._build_mask(window)
        return self._masks[window]

    def _build_mask(self, window: int | None) -> torch.Tensor | None:
        queries, keys = self.queries.shape[1], self.keys.shape[1]
        window = min(window or keys, keys)
        if window == keys and not any(segment.prefix for segment in self.segments):
            return None
        first = self.keys.new_tensor([len(segment.prefix) for segment in self.segments])
        steps = torch.arange(keys, device=first.device)
        # A padded query stays within reach of some key, or its softmax would be NaN.
        positions = (first[:, None] + steps[:queries]).clamp(max=keys - 1)
        last = positions[:, None, :, None]
        mask = steps <= last
        return mask if window == keys else mask.logical_and_(steps > last - window)


class Pack:
    def __init__(
        self, sequences: Sequence[tuple[Sequence[int], Sequence[int]]], device: torch.device
    ) -> None:
        """Pack sequences, each of which is a prompt and the tokens that follow it."""
        ids: list[int] = []
        positions: list[int] = []
        outputs: list[int] = []
        self.segments: list[Segment] = []
        self.device = device

        def append(tokens: Sequence[int], prefix: range) -> range:
            own = range(len(ids), len(ids) + len(tokens))
            ids.extend(tokens)
            positions.extend(range(len(prefix), len(prefix) + len(own)))
            if own:
                self.segments.append(Segment(own, prefix))
            return own

        prompts: dict[tuple[int, ...], range] = {}
        latest: tuple[int, ...] = ()  # the sequence that the row ends in, if that can be extended
        for prompt, following in sequences:
            key = tuple(prompt)
            if continues(key, latest):
                segment, added = self.segments[-1], [*key[len(latest) :], *following]
                ids.extend(added)
                positions.extend(range(len(latest), len(latest) + len(added)))
                self.segments[-1] = Segment(range(segment.own.start, len(ids)), segment.prefix)
                outputs += range(len(ids) - len(following) - 1, len(ids))
            else:
                if key not in prompts:
                    prompts[key] = append(prompt, range(0))
                outputs += [prompts[key][-1], *append(following, prompts[key])]
            latest = (*key, *following) if following else ()
        self.ids = torch.tensor([ids], device=device)
        self.positions = torch.tensor([positions], device=device)
        # For each sequence in turn: its prompt's last token, then those that follow.
        self.outputs = torch.tensor(outputs, device=device)

    @cached_property
    def blocks(self) -> list[Block]:
        batches: list[list[Segment]] = []
        area = widest = 0
        for segment in sorted(self.segments, key=lambda s: (bool(s.prefix), s.length)):
            own = len(segment.own)
            area, widest = area + own * segment.length, max(widest, own)
            batch = batches[-1] if batches else []
            padded = (len(batch) + 1) * widest * segment.length
            alike = batch and bool(batch[0].prefix) == bool(segment.prefix)
            if alike and padded <= PADDING_ALLOWED * area + NEGLIGIBLE_AREA:
                batch.append(segment)
            else:
                batches.append([segment])
                area, widest = own * segment.length, own
        return [Block(batch, self.device) for batch in batches]

    @cached_property
    def from_blocks(self) -> torch.Tensor:
        """Locate each token of the row among the blocks' queries, laid end to end."""
        places, start = [0] * self.ids.shape[1], 0
        for block in self.blocks:
            for segment in block.segments:
                own = segment.own
                places[own.start : own.stop] = range(start, start + len(own))
                start += block.queries.shape[1]
        return torch.tensor(places, device=self.device)

    @cached_property
    def ragged(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return FlashAttention's inputs: all keys in a row, and the bounds of queries and keys."""
        keys = self.ids.new_tensor([key for segment in self.segments for key in segment.keys])
        sizes = self.ids.new_tensor([(0, 0), *((len(s.own), s.length) for s in self.segments)])
        query_bounds, key_bounds = sizes.cumsum(0).int().T.contiguous()
        return keys, query_bounds, key_bounds


def continues(prompt: tuple[int, ...], sequence: tuple[int, ...]) -> bool:
    return 0 < len(sequence) < len(prompt) and prompt[: len(sequence)] == sequence


def _padded(rows: Sequence[Sequence[int]], device: torch.device) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], device=device)
