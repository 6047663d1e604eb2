"""Decide whether vLLM can sample from a policy, and computes what its learner does."""

from pathlib import Path

from cotrain.core.weights import Weights, adapter_settings
from cotrain.engines.adapters import adapter_tensors, beyond_lora, embedding_tensors
from cotrain.engines.models import LoadedPolicy, load_config
from cotrain.engines.pretrained import without_tensors


def adapter_obstacle(weights: Weights, learning: LoadedPolicy | None) -> str | None:
    """Say why vLLM would get this policy's adapter wrong, if it would.

    vLLM passes over settings that it does not know, and over embeddings in an adapter's file.
    """
    config = load_config(weights)
    if learning and not learning.has_adapter:
        # An engine is built from the base's config, and then takes only the merged tensors.
        before, after = config.get_text_config(), learning.model.config.get_text_config()
        for name in ("vocab_size", "tie_word_embeddings"):
            if getattr(before, name, None) != getattr(after, name, None):
                return f"merging its adapter has changed {name}"
        return None
    names = list(adapter_tensors(weights.adapter)) if weights.adapter else []
    if learning:
        settings = learning.model.active_peft_config.to_dict()
        names += learning.trainable()
    elif weights.adapter:
        settings = adapter_settings(Path(weights.adapter)) or {}
    else:
        return None
    if embedding_tensors(without_tensors(config, weights), names):
        return "its adapter changes the embeddings or the output layer"
    extra = beyond_lora(settings, names)
    return f"its adapter {extra}" if extra else None
