"""Decoding on the CPU, for the families in `architectures`.

There a step's time goes on reading weights and on calling small operations. So this loop
joins projections, and leaves out all that a model's general forward pass does besides.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from cotrain.engines.architectures import without_peft
from cotrain.engines.attention import attend
from cotrain.engines.packing import Pack
from cotrain.engines.sampling.cache import SharedPromptCache
from cotrain.engines.sampling.projection import Projection

PREFILL_TOKENS = 1024  # at once
_CPU = torch.device("cpu")

# From a layer's number, its queries, keys and values, and its window, to what it has read.
Attention = Callable[[int, torch.Tensor, torch.Tensor, torch.Tensor, int | None], torch.Tensor]


class FusedDecoder:
    def __init__(self, model: Any) -> None:
        model = without_peft(model)
        self._body = model.model
        self._layers = [_Layer(layer) for layer in self._body.layers]
        self._head = Projection(model.lm_head)

    def start(
        self, prompts: Sequence[Sequence[int]], owners: Sequence[int], limit: int
    ) -> torch.Tensor:
        first = self._layers[0]
        shape = len(self._layers), first.key_heads, first.width
        self._cache = SharedPromptCache(shape, [len(prompt) for prompt in prompts], owners, limit)
        at_once = max(1, PREFILL_TOKENS // max(map(len, prompts)))
        last_states = []
        for start in range(0, len(prompts), at_once):
            pack = Pack([(prompt, ()) for prompt in prompts[start : start + at_once]], _CPU)
            prefill = partial(self._prefill, pack, self._cache.places(start, at_once))
            last_states.append(self._run(pack.ids[0], pack.positions[0], prefill)[pack.outputs])
        return self._logits(torch.cat(last_states))[list(owners)]

    def keep(self, rows: Sequence[int]) -> None:
        self._cache.keep(rows)

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        return self._logits(self._run(tokens, self._cache.advance(), self._cache.attend))

    def _prefill(
        self,
        pack: Pack,
        places: tuple[torch.Tensor, torch.Tensor],
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        window: int | None,
    ) -> torch.Tensor:
        self._cache.store_prompts(layer, places, key, value)
        return attend(query, key, value, pack, window)

    def _run(self, ids: torch.Tensor, positions: torch.Tensor, read: Attention) -> torch.Tensor:
        """Run the layers, and return [tokens, hidden] before the last norm."""
        hidden = self._body.embed_tokens(ids).clone()
        cos, sin = (part[0, :, None] for part in self._body.rotary_emb(hidden, positions[None]))
        sin[..., : sin.shape[-1] // 2] *= -1  # so that rotating is a roll
        for number, layer in enumerate(self._layers):
            query, key, value = layer.project(hidden, cos, sin)
            hidden += layer.output(read(number, query, key, value, layer.window).flatten(1))
            hidden += layer.feed_forward(hidden)
        return hidden

    def _logits(self, hidden: torch.Tensor) -> torch.Tensor:
        return self._head(self._body.norm(hidden)).contiguous()


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention, mlp, config = layer.self_attn, layer.mlp, layer.self_attn.config
        self.width = attention.head_dim
        self.heads, self.key_heads = config.num_attention_heads, config.num_key_value_heads
        shared_window = config.sliding_window if config.model_type == "mistral" else None
        self.window: int | None = getattr(attention, "sliding_window", shared_window)
        self.output = Projection(attention.o_proj)
        self._epsilon = config.rms_norm_eps
        self._activation = mlp.act_fn.forward
        self._down = Projection(mlp.down_proj)
        self._gate_up = Projection(mlp.gate_proj, mlp.up_proj)
        self._qkv = Projection(attention.q_proj, attention.k_proj, attention.v_proj)
        self._scales = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
        self._head_scales = None  # Qwen3 normalises each head's query and key
        if hasattr(attention, "q_norm"):
            scales = [attention.q_norm.weight] * self.heads
            self._head_scales = torch.stack(scales + [attention.k_norm.weight] * self.key_heads)

    def project(
        self, hidden: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return queries, keys and values, each [tokens, heads, width]."""
        heads = self._qkv(self._normalised(hidden, self._scales[0]))
        heads = heads.contiguous().view(len(hidden), -1, self.width)
        turned, value = heads.split_with_sizes((self.heads + self.key_heads, self.key_heads), 1)
        if self._head_scales is not None:
            turned = self._normalised(turned, self._head_scales)
        turned = turned.roll(self.width // 2, -1).mul_(sin).addcmul_(turned, cos)
        query, key = turned.split_with_sizes((self.heads, self.key_heads), 1)
        return query, key, value

    def feed_forward(self, hidden: torch.Tensor) -> torch.Tensor:
        gate, up = self._gate_up(self._normalised(hidden, self._scales[1])).chunk(2, -1)
        return self._down(self._activation(gate) * up)

    def _normalised(self, x: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        return torch.rms_norm(x, x.shape[-1:], None, self._epsilon).mul_(scales)
