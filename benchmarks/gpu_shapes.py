"""Models with the shapes of published ones and random weights, which need no download."""

from pathlib import Path
from typing import Any

import torch

from cotrain.engines.devices import device
from cotrain.selftest.models import save_random_model

_KEYS = (
    "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads",
    "num_key_value_heads", "vocab_size", "tie_word_embeddings",
)  # fmt: skip
SHAPES: dict[str, tuple[str, tuple[Any, ...]]] = {
    "tiny": ("qwen2", (2, 64, 96, 2, 1, 512, True)),  # only shows that a benchmark runs
    "135m": ("llama", (30, 576, 1536, 9, 3, 49152, True)),  # SmolLM2
    "1.5b": ("qwen2", (28, 1536, 8960, 12, 2, 151936, True)),  # Qwen2.5
    "7b": ("qwen2", (28, 3584, 18944, 28, 4, 152064, False)),
}


def random_model(shape: str, scratch: Path) -> str:
    """Return the folder of a model of this shape. Its tokenizer has one token for each byte."""
    folder, (family, values) = scratch / shape, SHAPES[shape]
    if not (folder / "tokenizer.json").exists():
        with device():
            settings = dict(zip(_KEYS, values, strict=True))
            save_random_model(folder, family, max_position_embeddings=8192, **settings)
        torch.cuda.empty_cache()
    return str(folder)
