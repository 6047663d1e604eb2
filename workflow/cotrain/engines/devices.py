"""Where this process computes, and in which precision."""

import os
import socket
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from transformers.utils import is_flash_attn_2_available

_has_flash_attention = cache(is_flash_attn_2_available)


def on_gpu() -> bool:
    return torch.cuda.is_available()


def device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if on_gpu() else torch.device("cpu")


def uses_bf16() -> bool:
    return on_gpu() and torch.cuda.is_bf16_supported(including_emulation=False)


def working_dtype() -> torch.dtype:
    return torch.bfloat16 if uses_bf16() else torch.float32


def mixed_precision() -> AbstractContextManager[Any]:
    return torch.autocast(device().type, torch.bfloat16, enabled=uses_bf16())


def uses_flash_attention() -> bool:
    return on_gpu() and uses_bf16() and _has_flash_attention()


def whereabouts() -> str:
    node = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    return f"{node}, {device()}, {torch.get_num_threads()} threads"
