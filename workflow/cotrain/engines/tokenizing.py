"""Load a policy's tokenizer, chat template and stop tokens: its adapter's, or else its base's."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from cotrain.core.weights import Weights
from cotrain.engines.pretrained import load_pretrained, loading

GENERATION_FILE = "generation_config.json"


def load_tokenizer(weights: Weights) -> Any:
    if adapter_file(weights, "tokenizer_config.json") or adapter_file(weights, "tokenizer.json"):
        # With the base's config, transformers builds it as it will once the adapter is merged.
        config = load_pretrained(AutoConfig, weights)
        own = replace(weights, base=str(weights.adapter), revision=None)
        return load_pretrained(AutoTokenizer, own, config=config)
    tokenizer = load_pretrained(AutoTokenizer, weights)
    if template := adapter_file(weights, "chat_template.jinja"):
        tokenizer.chat_template = template.read_text(encoding="utf-8")
    return tokenizer


def generation_config(weights: Weights, of_base: Any, tokenizer: Any) -> GenerationConfig:
    """Return the stop tokens of the base's generation config, together with the adapter's.

    A checkpoint's other generation defaults are never used, and saving rejects some of them.
    """
    stop_ids = getattr(of_base, "eos_token_id", None)
    if weights.adapter is None:
        return GenerationConfig(eos_token_id=stop_ids)
    declared = [stop_ids, tokenizer.eos_token_id]
    if file := adapter_file(weights, GENERATION_FILE):
        with loading(str(file)):
            declared.append(GenerationConfig.from_pretrained(file.parent).eos_token_id)
    listed = (ids if isinstance(ids, list) else [ids] for ids in declared if ids is not None)
    every = list(dict.fromkeys(token for ids in listed for token in ids))
    return GenerationConfig(eos_token_id=every if every and every != [stop_ids] else stop_ids)


def adapter_file(weights: Weights, name: str) -> Path | None:
    """Return the adapter's file of this name, if there is one."""
    file = Path(weights.adapter, name) if weights.adapter else None
    return file if file and file.exists() else None
