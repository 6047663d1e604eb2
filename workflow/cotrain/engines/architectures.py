"""Which models the fast paths fit. Any other causal model takes the plain ones."""

from typing import Any

import torch

# Attention is all that mixes their tokens, and their logits are one plain product. A family
# belongs here only once tests/engines/test_fast_paths.py covers it.
FAST_FAMILIES = ("llama", "mistral", "qwen2", "qwen3")


def without_peft(model: Any) -> Any:
    """Return the model of transformers inside. Its layers still hold the adapter."""
    return model.get_base_model() if hasattr(model, "peft_config") else model


def misfit(model: Any) -> str | None:
    """Say why the fast paths cannot compute this model, if they cannot."""
    if model.config.model_type not in FAST_FAMILIES:
        return f"its architecture is {model.config.model_type}"
    if getattr(model.config, "quantization_config", None):
        return "it is quantised"
    if hasattr(model, "peft_config") and not _is_plain_lora(model):
        return "its adapter is not plain LoRA"
    if not isinstance(without_peft(model).lm_head, torch.nn.Linear):
        return "its output layer has an adapter"
    return None


def _is_plain_lora(model: Any) -> bool:
    config = model.active_peft_config
    if config.peft_type != "LORA":
        return False
    extras = config.lora_bias or config.modules_to_save or config.target_parameters
    return not extras and not any(getattr(layer, "lora_variant", None) for layer in model.modules())
