"""A reward that says nothing about a response, as the control of ttrl.yaml."""

from typing import Any
from zlib import crc32


def coin(prompts: list[str], completions: list[str], **_: Any) -> list[float]:
    """Toss a fair coin for each distinct response to a prompt."""
    texts = (prompt + completion for prompt, completion in zip(prompts, completions, strict=True))
    return [float(crc32(text.encode()) % 251 % 2) for text in texts]
