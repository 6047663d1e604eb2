"""Decoding through a model's own forward pass and cache, which suits any causal model."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers.modeling_outputs import CausalLMOutputWithPast

from cotrain.engines.devices import device
from cotrain.engines.padding import model_inputs
from cotrain.engines.renamed import current_name

_CACHE = current_name(CausalLMOutputWithPast, "cache", "past_key_values")


class PlainDecoder:
    def __init__(self, model: Any) -> None:
        self._model = model

    def start(
        self, prompts: Sequence[Sequence[int]], owners: Sequence[int], limit: int
    ) -> torch.Tensor:
        inputs = model_inputs(prompts, device())
        output = self._model(**inputs, use_cache=True, logits_to_keep=1)
        self._past, self._mask = output[_CACHE], inputs["attention_mask"]
        self.keep(owners)
        return output.logits[list(owners), -1]

    def keep(self, rows: Sequence[int]) -> None:
        indices = torch.tensor(rows, device=device())
        self._past.reorder_cache(indices)
        self._mask = self._mask[indices]

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        positions = self._mask.sum(-1, keepdim=True)
        self._mask = torch.cat([self._mask, torch.ones_like(positions)], dim=-1)
        return self._model(
            input_ids=tokens[:, None],
            attention_mask=self._mask,
            position_ids=positions,
            use_cache=True,
            **{_CACHE: self._past},
        ).logits[:, -1]
