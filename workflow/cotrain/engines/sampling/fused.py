"""A forward pass for decoding, for the families in `architectures`.

A step's time goes on reading weights and on calling small operations. So this pass joins
projections, and leaves out all that a model's general forward pass does besides.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from cotrain.engines.architectures import without_peft
from cotrain.engines.attention import attend
from cotrain.engines.devices import device, on_gpu
from cotrain.engines.packing import Pack
from cotrain.engines.sampling.cache import PromptCache, SharedPromptCache
from cotrain.engines.sampling.projection import Projection

PREFILL_TOKENS = 8192 if on_gpu() else 1024  # at once

# From a layer's number, its queries, keys and values, and its window, to what it has read.
Attention = Callable[[int, torch.Tensor, torch.Tensor, torch.Tensor, int | None], torch.Tensor]
# From linear layers with one input to a function that gives their outputs side by side.
Joiner = Callable[..., Callable[[torch.Tensor], torch.Tensor]]


class FusedModel:
    def __init__(self, model: Any, join: Joiner) -> None:
        model = without_peft(model)
        self._body = model.model
        self._layers = [_Layer(layer, join) for layer in self._body.layers]
        self._head = join(model.lm_head)
        self.cache_shape = len(self._layers), self._layers[0].key_heads, self._layers[0].width

    def prefill(self, prompts: Sequence[Sequence[int]], cache: PromptCache) -> torch.Tensor:
        """Store the prompts' keys and values, and return the logits that follow each prompt."""
        at_once = max(1, PREFILL_TOKENS // max(map(len, prompts)))
        last_states = []
        for start in range(0, len(prompts), at_once):
            pack = Pack([(prompt, ()) for prompt in prompts[start : start + at_once]], device())
            read = partial(_read_prompts, cache, pack, cache.places(start, at_once))
            hidden = self.layers(*self.embed(pack.ids[0], pack.positions[0]), read=read)
            last_states.append(hidden[pack.outputs])
        return self.logits(torch.cat(last_states))

    def embed(self, ids: torch.Tensor, positions: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return the tokens' embeddings, and the cosines and sines of their positions."""
        hidden = self._body.embed_tokens(ids).clone()
        cos, sin = (part[0, :, None] for part in self._body.rotary_emb(hidden, positions[None]))
        sin[..., : sin.shape[-1] // 2] *= -1  # so that rotating is a roll
        return hidden, cos, sin

    def layers(self, *embedded: torch.Tensor, read: Attention) -> torch.Tensor:
        """Turn what `embed` gave into [tokens, hidden] before the last norm, in place."""
        hidden, cos, sin = embedded
        for number, layer in enumerate(self._layers):
            query, key, value = layer.project(hidden, cos, sin)
            hidden += layer.output(read(number, query, key, value, layer.window).flatten(1))
            hidden += layer.feed_forward(hidden)
        return hidden

    def logits(self, hidden: torch.Tensor) -> torch.Tensor:
        return self._head(self._body.norm(hidden)).contiguous()


class FusedDecoder:
    """Decodes on the CPU, where the samples of a prompt share its keys and values."""

    def __init__(self, model: Any) -> None:
        self._model = FusedModel(model, Projection)

    def start(
        self, prompts: Sequence[Sequence[int]], owners: Sequence[int], limit: int
    ) -> torch.Tensor:
        lengths = [len(prompt) for prompt in prompts]
        self._cache = SharedPromptCache(self._model.cache_shape, lengths, owners, limit)
        return self._model.prefill(prompts, self._cache)[list(owners)]

    def keep(self, rows: Sequence[int]) -> None:
        self._cache.keep(rows)

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        embedded = self._model.embed(tokens, self._cache.advance())
        return self._model.logits(self._model.layers(*embedded, read=self._cache.attend))


def _read_prompts(
    cache: PromptCache,
    pack: Pack,
    places: tuple[torch.Tensor, torch.Tensor],
    layer: int,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    window: int | None,
) -> torch.Tensor:
    cache.store_prompts(layer, places, key, value)
    return attend(query, key, value, pack, window)


class _Layer:
    def __init__(self, layer: Any, join: Joiner) -> None:
        attention, mlp, config = layer.self_attn, layer.mlp, layer.self_attn.config
        self.width = attention.head_dim
        self.heads, self.key_heads = config.num_attention_heads, config.num_key_value_heads
        shared_window = config.sliding_window if config.model_type == "mistral" else None
        self.window: int | None = getattr(attention, "sliding_window", shared_window)
        self.output = join(attention.o_proj)
        self._epsilon = config.rms_norm_eps
        self._activation = mlp.act_fn.forward
        self._down = join(mlp.down_proj)
        self._gate_up = join(mlp.gate_proj, mlp.up_proj)
        self._qkv = join(attention.q_proj, attention.k_proj, attention.v_proj)
        self._scales = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
        self._head_scales = None  # Qwen3 normalises each head's query and key
        if hasattr(attention, "q_norm"):
            scales = [attention.q_norm.weight] * self.heads
            self._head_scales = torch.stack(scales + [attention.k_norm.weight] * self.key_heads)

    def project(
        self, hidden: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Queries, keys and values, each [tokens, heads, width]."""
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
