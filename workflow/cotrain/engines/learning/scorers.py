"""For each of completions' tokens, end to end: its log-probability, entropy or hidden state."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch

from cotrain.core.turns import Completion
from cotrain.engines.architectures import misfit, without_peft
from cotrain.engines.attention import PACKED, kernel_for, packed_states
from cotrain.engines.cpu import FrozenLinear
from cotrain.engines.devices import device, mixed_precision
from cotrain.engines.learning.head import ChunkedHead, from_logits
from cotrain.engines.packing import Pack
from cotrain.engines.padding import model_inputs, pad_left

Reading = Literal["logprobs", "entropies", "states"]

log = logging.getLogger(__name__)


class PlainScorer(torch.nn.Module):
    """Any causal model, on one padded row for each completion."""

    shares_prompts = False

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, completions: Sequence[Completion], temperature: float, read: Reading = "logprobs"
    ) -> torch.Tensor:
        targets, mask = pad_left([c.token_ids for c in completions], torch.long, device())
        inputs = model_inputs([[*c.prompt_ids, *c.token_ids[:-1]] for c in completions], device())
        width = targets.shape[1]
        with mixed_precision():
            if read == "states":
                output = self.model(
                    **inputs, use_cache=False, logits_to_keep=1, output_hidden_states=True
                )
                return output.hidden_states[-1][:, -width:][mask]
            logits = self.model(**inputs, use_cache=False, logits_to_keep=width).logits
        # Some models return every position. Slicing them would cost a copy of their gradient.
        sampled = torch.nn.functional.pad(mask, (logits.shape[1] - width, 0))
        rows, wanted = sampled.flatten().nonzero()[:, 0], targets[mask]
        return from_logits(
            logits.flatten(0, 1), rows, None if read == "entropies" else wanted, temperature
        )


class PackedScorer(torch.nn.Module):
    """Computes each context once, no padding, and logits only where a token was sampled."""

    shares_prompts = True

    def __init__(self, model: Any) -> None:
        super().__init__()
        model = without_peft(model)
        model.set_attn_implementation(PACKED)
        for layer in model.modules():
            if getattr(layer, "lora_B", None):
                layer.forward = partial(_adapter_first, layer)
        config, width = model.config, model.model.layers[0].self_attn.head_dim
        self.kernel = kernel_for(config.num_attention_heads, config.num_key_value_heads, width)
        self.body = model.model
        self.head = ChunkedHead(model.lm_head.weight)

    def forward(
        self, completions: Sequence[Completion], temperature: float, read: Reading = "logprobs"
    ) -> torch.Tensor:
        pack = Pack([(c.prompt_ids, c.token_ids[:-1]) for c in completions], device())
        targets = pack.ids.new_tensor([token for c in completions for token in c.token_ids])
        hidden = packed_states(self.body, pack, self.kernel)
        if read == "states":
            return hidden
        return self.head(hidden, None if read == "entropies" else targets, temperature)


@torch.no_grad()
def end_states(scorer: Any, completions: Sequence[Completion]) -> torch.Tensor:
    """Return the states at the last prompt token and the last token: [completions, 2, width]."""
    states = scorer(list(map(with_last_read, completions)), 1, read="states")
    rows = states.split([len(completion.token_ids) + 1 for completion in completions])
    return torch.stack([row[[0, -1]] for row in rows]).float()


def with_last_read(completion: Completion) -> Completion:
    """Append a token, since a scorer only predicts a completion's last and does not read it."""
    return replace(completion, token_ids=[*completion.token_ids, 0])


def _adapter_first(layer: Any, x: torch.Tensor) -> torch.Tensor:
    """Compute a LoRA layer's output, with fewer passes over it than peft makes.

    Recomputation ends at the last tensor that the gradient needs, so in this order it leaves out
    each block's last frozen product.
    """
    (name,) = layer.active_adapters
    base, down, up = layer.base_layer, layer.lora_A[name], layer.lora_B[name]
    if isinstance(base, FrozenLinear) and base.weight.dtype != x.dtype:  # so it is not sharded
        return base(x, down.weight * layer.scaling[name], up.weight)
    return up(down(x) * layer.scaling[name]) + base(x)


def scorer_of(model: Any) -> PlainScorer | PackedScorer:
    if reason := misfit(model):
        log.warning("%s learns on the plain, slower path: %s", model.name_or_path, reason)
        return PlainScorer(model)
    return PackedScorer(model)
