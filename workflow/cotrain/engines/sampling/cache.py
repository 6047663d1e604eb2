"""Keys and values on the CPU, allocated once, with each prompt's stored and read only once."""

from collections import Counter
from collections.abc import Sequence

import torch

# Unlike the public function, it also returns the log of each softmax's sum.
_attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
HIDDEN = -1e30  # finite, since a window may hide a whole prompt


class SharedPromptCache:
    def __init__(
        self,
        shape: tuple[int, int, int],
        prompt_lengths: Sequence[int],
        owners: Sequence[int],
        limit: int,
    ) -> None:
        """Allocate for `shape`: layers, key heads, width. `owners` has each sequence's prompt."""
        layers, heads, width = shape
        self._lengths = torch.tensor(prompt_lengths)
        self._longest = max(prompt_lengths)
        self._written = 0
        # For each layer, [keys or values, rows, heads, tokens, width]. Prompts are aligned right.
        self._prompts = [
            torch.zeros(2, len(prompt_lengths), heads, self._longest, width) for _ in range(layers)
        ]
        self._own = [torch.empty(2, len(owners), heads, limit, width) for _ in range(layers)]
        self._seat(owners)

    def places(self, first: int, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the row and column of each token of these prompts."""
        rows, columns = self._prompt_tokens()[first : first + count].nonzero(as_tuple=True)
        return rows + first, columns

    def store_prompts(
        self,
        layer: int,
        places: tuple[torch.Tensor, torch.Tensor],
        key: torch.Tensor,
        value: torch.Tensor,
    ) -> None:
        for store, part in zip(self._prompts[layer], (key, value), strict=True):
            store.transpose(1, 2)[places] = part

    def keep(self, rows: Sequence[int]) -> None:
        """Keep these sequences, and copy only those whose row changes."""
        moves = [(new, old) for new, old in enumerate(rows) if new != old]
        if moves:
            targets, sources = torch.tensor(moves).T
            for own in self._own:
                written = own[:, :, :, : self._written]
                written[:, targets] = written[:, sources]
        self._own = [own[:, : len(rows)] for own in self._own]
        owners = [self._owners[row] for row in rows]
        used = {prompt: new for new, prompt in enumerate(sorted(set(owners)))}
        if len(used) <= len(self._lengths) * 3 // 4:  # now dropping prompts repays the copying
            self._lengths = self._lengths[list(used)]
            for layer, prompts in enumerate(self._prompts):
                self._prompts[layer] = prompts[:, list(used)]
            owners = [used[prompt] for prompt in owners]
        self._seat(owners)

    def advance(self) -> torch.Tensor:
        """Make room for each sequence's next token, and return its position."""
        self._written += 1
        return self._lengths[self._owners] + self._written - 1

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        window: int | None,
    ) -> torch.Tensor:
        """Attend to prompt and completion apart, and weigh the two by their softmax sums."""
        own, prompts, written = self._own[layer], self._prompts[layer], self._written
        torch.stack((key, value), out=own.select(3, written - 1))
        # The query heads that share a key head act as several queries of that one head.
        query = query.unflatten(1, (key.shape[1], -1))
        seen = min(written, window or written)
        from_own, own_sum = _attention(query, *own.narrow(3, written - seen, seen).unbind())
        reach = min(self._longest, window - written) if window else self._longest
        if reach <= 0:
            return from_own
        # Likewise all sequences of one prompt.
        together = query[self._sitters].transpose(1, 2).flatten(2, 3)
        from_prompt, prompt_sum = _attention(
            together,
            *prompts.narrow(3, self._longest - reach, reach).unbind(),
            attn_mask=self._mask[..., -reach:],
        )
        from_prompt, prompt_sum = (
            part.unflatten(2, (self._sitters.shape[1], -1)).transpose(1, 2)[self._seats]
            for part in (from_prompt, prompt_sum)
        )
        return from_own.lerp_(from_prompt, prompt_sum.sub_(own_sum).sigmoid_()[..., None])

    def _prompt_tokens(self) -> torch.Tensor:
        return torch.arange(self._longest) >= self._longest - self._lengths[:, None]

    def _seat(self, owners: Sequence[int]) -> None:
        """Lay the sequences out in a grid with one row a prompt. Spare seats repeat sequence 0."""
        taken: Counter[int] = Counter()
        columns = []
        for prompt in owners:
            columns.append(taken[prompt])
            taken[prompt] += 1
        self._owners = list(owners)
        self._seats = torch.tensor(owners), torch.tensor(columns)
        self._sitters = torch.zeros(len(self._lengths), max(taken.values()), dtype=torch.long)
        self._sitters[self._seats] = torch.arange(len(owners))
        self._mask = torch.where(self._prompt_tokens(), 0, HIDDEN)[:, None, None]
