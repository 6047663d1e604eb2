"""Decoding on a GPU, where launching a step's kernels takes far longer than running them.

So a step is recorded as a CUDA graph and replayed. A graph has fixed shapes: a finished sequence
keeps its row until the cache is next resized, and the step is then recorded again.
"""

from collections.abc import Sequence
from typing import Any

import torch

from cotrain.engines.devices import device, on_gpu
from cotrain.engines.sampling.cache import StaticCache
from cotrain.engines.sampling.fused import FusedModel
from cotrain.engines.sampling.projection import GpuProjection

STRETCH = 512  # tokens that the cache grows by
EAGER_STEPS = 2  # before recording, which a verdict of a few tokens would not repay


class GraphedDecoder:
    def __init__(self, model: Any) -> None:
        self._model = FusedModel(model, GpuProjection)

    def start(
        self, prompts: Sequence[Sequence[int]], owners: Sequence[int], limit: int
    ) -> torch.Tensor:
        self._graph: torch.cuda.CUDAGraph | None = None
        self._cache = StaticCache(self._model.cache_shape, [len(prompt) for prompt in prompts])
        self._rows = torch.tensor(owners, device=device())  # of the cache, for each sequence
        self._steps, self._limit = 0, limit
        return self._model.prefill(prompts, self._cache)[self._rows]

    def keep(self, rows: Sequence[int]) -> None:
        self._rows = self._rows[list(rows)]

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        if not self._cache.spare:
            self._graph = None
            self._cache.resize(self._rows, min(STRETCH, self._limit - self._steps))
            self._rows = torch.arange(len(self._rows), device=device())
        self._steps += 1
        ids = tokens.new_zeros(len(self._cache)).index_copy_(0, self._rows, tokens)
        embedded = self._model.embed(ids, self._cache.advance())  # which may wait for the GPU
        if self._steps <= EAGER_STEPS or not on_gpu():
            return self._forward(embedded)[self._rows]
        if self._graph is None:
            self._graph, self._inputs = torch.cuda.CUDAGraph(), embedded
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._logits = self._forward(embedded)
        for recorded, given in zip(self._inputs, embedded, strict=True):
            recorded.copy_(given)
        self._graph.replay()
        return self._logits[self._rows]

    def _forward(self, embedded: Sequence[torch.Tensor]) -> torch.Tensor:
        return self._model.logits(self._model.layers(*embedded, read=self._cache.attend))
