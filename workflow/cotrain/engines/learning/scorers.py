"""The log-probabilities of completions' tokens, or their entropies, end to end in one vector."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from cotrain.core.turns import Completion
from cotrain.engines.architectures import misfit, without_peft
from cotrain.engines.attention import PACKED
from cotrain.engines.devices import device, mixed_precision
from cotrain.engines.learning.head import ChunkedHead, entropy
from cotrain.engines.packing import Pack
from cotrain.engines.padding import model_inputs, pad_left

log = logging.getLogger(__name__)


class PlainScorer(torch.nn.Module):
    """Any causal model, on one padded row for each completion."""

    shares_prompts = False

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, completions: Sequence[Completion], temperature: float, entropies: bool = False
    ) -> torch.Tensor:
        targets, mask = pad_left([c.token_ids for c in completions], torch.long, device())
        inputs = model_inputs([[*c.prompt_ids, *c.token_ids[:-1]] for c in completions], device())
        width = targets.shape[1]
        with mixed_precision():
            logits = self.model(**inputs, use_cache=False, logits_to_keep=width).logits[:, -width:]
        logits = logits[mask].float() / temperature
        if entropies:
            return entropy(logits)
        return logits.log_softmax(-1).gather(-1, targets[mask][:, None])[:, 0]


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
        self.body = model.model
        self.head = ChunkedHead(model.lm_head.weight)

    def forward(
        self, completions: Sequence[Completion], temperature: float, entropies: bool = False
    ) -> torch.Tensor:
        pack = Pack([(c.prompt_ids, c.token_ids[:-1]) for c in completions], device())
        targets = pack.ids.new_tensor([token for c in completions for token in c.token_ids])
        no_mask = pack.ids.new_empty(1, 1, 0, 0)  # given four dimensions, transformers builds none
        with mixed_precision():
            hidden = self.body(
                input_ids=pack.ids,
                position_ids=pack.positions,
                attention_mask=no_mask,
                use_cache=False,
                pack=pack,
            ).last_hidden_state
        hidden = hidden[0].index_select(0, pack.outputs)
        return self.head(hidden, None if entropies else targets, temperature)


def _adapter_first(layer: Any, x: torch.Tensor) -> torch.Tensor:
    """A LoRA layer's output, with fewer passes over it than peft makes.

    Recomputation ends at the last tensor that the gradient needs, so in this order it leaves out
    each block's last frozen product.
    """
    (name,) = layer.active_adapters
    return layer.lora_B[name](layer.lora_A[name](x) * layer.scaling[name]) + layer.base_layer(x)


def scorer_of(model: Any) -> PlainScorer | PackedScorer:
    if reason := misfit(model):
        log.warning("%s learns on the plain, slower path: %s", model.name_or_path, reason)
        return PlainScorer(model)
    return PackedScorer(model)
