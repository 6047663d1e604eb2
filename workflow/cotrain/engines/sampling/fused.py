"""Decoding on the CPU, for the families in `architectures`.

The model's own forward pass reads the prompts, and kernel.c takes each step after that. A prompt's
keys and values are stored once, and a finished sequence leaves the batch without any copying.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import torch

from cotrain.engines.architectures import misfit, without_peft
from cotrain.engines.attention import PACKED, attend, packed_states
from cotrain.engines.packing import Pack
from cotrain.engines.sampling import kernel

PREFILL_TOKENS = 1024  # at once

Tensors = Iterator[torch.Tensor | None]


def obstacle(model: Any) -> str | None:
    """Say why the kernel cannot decode this model, if it cannot."""
    if reason := misfit(model):
        return reason
    if model.config.hidden_act != "silu":
        return f"its activation is {model.config.hidden_act}"
    if model.config.intermediate_size > kernel.WIDEST:
        return "its layers are too wide"
    return None if kernel.compiled() else "there is no C compiler with OpenMP (`cc`, or $CC)"


class FusedDecoder:
    """It holds a copy of part of the adapter as it is now, and no copy of the weights."""

    def __init__(self, model: Any) -> None:
        self._model = without_peft(model)
        self._model.set_attn_implementation(PACKED)
        self._body, config = self._model.model, self._model.config
        self._weights = [list(_weights_of(layer)) for layer in self._body.layers]
        self._last = [self._body.norm.weight.float(), *_linear(self._model.lm_head)]
        self._windows = torch.zeros(len(self._weights), dtype=torch.long)
        attention = self._body.layers[0].self_attn
        self._heads = config.num_key_value_heads, attention.head_dim
        keys, inner = attention.k_proj.out_features, config.intermediate_size
        downs = (m for name, m in model.named_parameters() if ".lora_A." in name)
        self._scratch_widths = (
            config.hidden_size, attention.q_proj.out_features, keys, keys,
            max(inner, len(self._model.lm_head.weight)), inner, max(map(len, downs), default=0),
        )  # fmt: skip

    def start(
        self, prompts: Sequence[Sequence[int]], owners: Sequence[int], limit: int
    ) -> torch.Tensor:
        self._layers = kernel.Table([])  # which frees the last batch's cache
        (heads, width), longest = self._heads, max(map(len, prompts))
        stores = [torch.empty(len(prompts), heads, 2, longest, width) for _ in self._weights]
        at_once = max(1, PREFILL_TOKENS // longest)
        states = [
            self._prefill(prompts[first : first + at_once], [own[first:] for own in stores])
            for first in range(0, len(prompts), at_once)
        ]
        self._layers = kernel.Table(
            tensor
            for weights, store in zip(self._weights, stores, strict=True)
            for tensor in (*weights, store, torch.empty(len(owners), heads, 2, limit, width))
        )
        self._places = torch.tensor([(n, own, len(prompts[own])) for n, own in enumerate(owners)])
        self._written, self._limit = 0, limit
        groups = -(-len(owners) // kernel.GROUP)
        self._scratch = [torch.zeros(groups, kernel.GROUP * n) for n in self._scratch_widths]
        return self._model.lm_head(torch.cat(states))[list(owners)]

    def keep(self, rows: Sequence[int]) -> None:
        self._places = self._places[list(rows)]

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        self._written += 1
        assert self._written <= self._limit and len(tokens) == len(self._places)
        embedded = self._body.embed_tokens(tokens).float()
        cos, sin = self._body.rotary_emb(embedded, self._places[None, :, 2] + self._written - 1)
        padded = torch.nn.functional.pad(embedded, (0, 0, 0, -len(tokens) % kernel.GROUP))
        hidden = padded.unflatten(0, (-1, kernel.GROUP)).mT
        logits = torch.empty(len(tokens), len(self._model.lm_head.weight))
        scratch = (own[: len(hidden)] for own in self._scratch)
        step = kernel.Table(
            [hidden, logits, cos, sin, self._places, self._windows, *self._last, *scratch]
        )
        epsilon, threads = self._model.config.rms_norm_eps, torch.get_num_threads()
        kernel.compiled()(step, self._layers, self._written, epsilon, threads)
        return logits

    def _prefill(
        self, prompts: Sequence[Sequence[int]], stores: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        """Store these prompts' keys and values, and return the state of each one's last token."""
        pack, layers = Pack([(prompt, ()) for prompt in prompts], torch.device("cpu")), count()
        rows = torch.tensor([row for row, prompt in enumerate(prompts) for _ in prompt])

        def store_and_attend(
            query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, _: Pack, window: int | None
        ) -> torch.Tensor:
            layer = next(layers)
            stores[layer][rows, :, :, pack.positions[0]] = torch.stack((key, value), 2).float()
            self._windows[layer] = window or 0
            return attend(query, key, value, pack, window)

        return packed_states(self._body, pack, store_and_attend)


def _weights_of(layer: Any) -> Tensors:
    attention, mlp = layer.self_attn, layer.mlp
    for linear in (
        attention.q_proj, attention.k_proj, attention.v_proj, attention.o_proj,
        mlp.gate_proj, mlp.up_proj, mlp.down_proj,
    ):  # fmt: skip
        yield from _linear(linear)
    of_heads = (getattr(attention, name, None) for name in ("q_norm", "k_norm"))
    for norm in (layer.input_layernorm, layer.post_attention_layernorm, *of_heads):
        yield None if norm is None else norm.weight.float()


def _linear(layer: Any) -> Tensors:
    yield layer.weight if layer.weight.dtype == torch.bfloat16 else layer.weight.float()
    yield None if layer.bias is None else layer.bias.float()
    if not hasattr(layer, "lora_A"):
        yield from (None, None)
        return
    (name,) = layer.active_adapters
    yield layer.lora_A[name].weight.float()
    yield layer.lora_B[name].weight.float() * layer.scaling[name]
