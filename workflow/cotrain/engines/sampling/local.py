"""Sampling with transformers' models, in this process.

The loop is ours because `generate` applies a checkpoint's own top-k and penalties, and draws a
whole batch from one random stream. Here a completion depends on its request alone.
"""

import logging
import random
from collections.abc import Sequence
from typing import Protocol

import torch

from cotrain.core.turns import Completion, Request
from cotrain.engines.devices import mixed_precision, on_gpu
from cotrain.engines.heap import release_freed_memory
from cotrain.engines.models import LoadedPolicy
from cotrain.engines.sampling.choice import choose, truncate
from cotrain.engines.sampling.drafts import Draft, start_drafts
from cotrain.engines.sampling.fused import FusedDecoder, obstacle
from cotrain.engines.sampling.plain import PlainDecoder

log = logging.getLogger(__name__)


class Decoder(Protocol):
    """Holds one batch at a time. Logits are [sequences, vocabulary]."""

    def start(
        self, prompts: Sequence[Sequence[int]], owners: Sequence[int], limit: int
    ) -> torch.Tensor:
        """Read distinct prompts. `owners` has each sequence's, and none writes beyond `limit`."""
        ...

    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these sequences, in this order."""
        ...

    def step(self, tokens: torch.Tensor) -> torch.Tensor: ...


class TransformersSampler:
    def __init__(self, policy: LoadedPolicy, batch_size: int) -> None:
        self._policy = policy
        self._batch_size = batch_size
        self._decoder: Decoder | None = None
        self.fused = not on_gpu()
        if self.fused and (reason := obstacle(policy.model)):
            self.fused = False
            log.warning(
                "%s samples on the plain, slower path: %s", policy.model.name_or_path, reason
            )

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        drafts = start_drafts(requests, self._policy.renderer)
        # Sorted, so that a batch needs little padding and equal prompts stay together.
        queue = sorted(
            (draft for draft in drafts if draft.limit > 0),
            key=lambda draft: (len(draft.prompt_ids), draft.prompt_ids),
        )
        with torch.inference_mode(self.fused), torch.no_grad(), mixed_precision():
            if self._decoder is None:
                release_freed_memory()
                self._decoder = (FusedDecoder if self.fused else PlainDecoder)(self._policy.model)
            for start in range(0, len(queue), self._batch_size):
                _write(self._decoder, queue[start : start + self._batch_size])
        return [draft.completion() for draft in drafts]

    def rest(self) -> None:
        """Free the cache and the copy of the adapter. This must come before the policy changes."""
        self._decoder = None


def _write(decoder: Decoder, batch: list[Draft]) -> None:
    chances = {draft: random.Random(draft.request.seed) for draft in batch}
    prompts = {ids: row for row, ids in enumerate(dict.fromkeys(d.prompt_ids for d in batch))}
    owners = [prompts[draft.prompt_ids] for draft in batch]
    logits = decoder.start(list(prompts), owners, max(draft.limit for draft in batch))
    while True:
        temperatures = [draft.request.temperature for draft in batch]
        for row, request in enumerate(draft.request for draft in batch):
            if request.top_k or request.top_p < 1:
                truncate(logits[row], request.temperature, request.top_k, request.top_p)
        forced = {row: d.forced[len(d.token_ids)] for row, d in enumerate(batch) if d.forced}
        tokens, *scores = choose(logits, temperatures, [chances[d].random() for d in batch], forced)
        for draft, token, logprob, entropy in zip(batch, tokens.tolist(), *scores, strict=True):
            draft.add(token, logprob)
            draft.entropies.append(entropy)
        rows = _unfinished(batch)
        if not rows:
            return
        if len(rows) < len(batch):
            decoder.keep(rows)
            batch, tokens = [batch[row] for row in rows], tokens[rows]
        logits = decoder.step(tokens)


def _unfinished(batch: Sequence[Draft]) -> list[int]:
    """Return the unfinished rows. The last ones fill the gaps, so that most stay in place."""
    alive = [row for row, draft in enumerate(batch) if draft.finish is None]
    last = reversed(alive)
    return [row if batch[row].finish is None else next(last) for row in range(len(alive))]
