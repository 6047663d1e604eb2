"""Measure a model for the count of its arithmetic."""

from typing import Any

from cotrain.core.flops import Shape
from cotrain.core.weights import Weights
from cotrain.engines.models import load_config
from cotrain.engines.pretrained import without_tensors


def shape_of(model: Any) -> Shape:
    """Measure a model before ZeRO has sharded it. Of a mixture, only the chosen experts count."""
    config, head = model.config.get_text_config(), model.get_output_embeddings()
    looked_up = [
        m.weight
        for m in model.modules()
        if type(m).__name__.endswith("Embedding") and hasattr(m, "weight")
    ]
    outside = set(map(id, [*looked_up, *(head.parameters() if head else ())]))
    experts = getattr(config, "num_experts", None) or getattr(config, "num_local_experts", None)
    active = getattr(config, "num_experts_per_tok", 1) / experts if experts else 1
    sizes = [
        (round(weight.numel() * (active if ".experts." in name else 1)), weight.requires_grad)
        for name, weight in model.named_parameters()
        if weight.ndim > 1 and id(weight) not in outside
    ]
    heads = getattr(config, "num_attention_heads", 0)  # a state-space model has none
    width = heads and (getattr(config, "head_dim", None) or config.hidden_size // heads)
    has_adapter = hasattr(model, "peft_config")
    return Shape(
        body=sum(size for size, _ in sizes),
        head=config.vocab_size * config.hidden_size if head else 0,
        attention=config.num_hidden_layers * heads * width,
        learning=sum(size for size, learns in sizes if learns) if has_adapter else None,
    )


def stored_shape(weights: Weights) -> Shape:
    """Measure a model without loading it. A sampler may merge its adapter, which is left out."""
    return shape_of(without_tensors(load_config(weights), weights))
