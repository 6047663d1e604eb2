"""Where this process computes, and in which precision."""

import os
import socket
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from transformers.utils import is_flash_attn_2_available

from cotrain.engines.nvidia import gpus_are_hidden, has_gpu
from cotrain.errors import UserError

_has_flash_attention = cache(is_flash_attn_2_available)
_cpu_bf16 = False

# Words of torch's errors that no retry can cure, and what they mean.
_LASTING_CAUSES = {
    "not compiled with CUDA": "it is a CPU build",
    "driver on your system is too old": "the NVIDIA driver is too old for CUDA {cuda}",
    "no kernel image": "its build for CUDA {cuda} has no kernels for this kind of GPU",
}


class UnusableGpuError(UserError):
    """The machine has a GPU, and torch fails on it."""

    def __init__(self, error: Exception) -> None:
        reported = str(error).strip().partition("\n")[0]
        self._lasting = [cause for sign, cause in _LASTING_CAUSES.items() if sign in reported]
        if self._lasting:
            cause = self._lasting[0].format(cuda=torch.version.cuda)
            fix = f"{cause}. Install a build of torch that fits, as docs/installing.md shows"
        else:
            fix = "CUDA fails on it. Check nvidia-smi and CUDA_VISIBLE_DEVICES there"
        super().__init__(
            f"{_node()} has a GPU that torch {torch.__version__} cannot use: {fix}, or set gpu to "
            f"0 under resources to use the CPU. torch says: {reported}"
        )

    def may_pass(self) -> bool:
        return not self._lasting  # a busy or faulty GPU; the next attempt may get another


def check_gpu(index: int | None = None) -> None:
    """Raise a UserError with the cause if this machine has a GPU that torch cannot compute on.

    Nothing is raised if it has none, or if CUDA_VISIBLE_DEVICES hides them all. `index` names the
    GPU to try, and the default is torch's current one.
    """
    if gpus_are_hidden() or not has_gpu():
        return
    try:
        torch.ones(1, device="cuda" if index is None else f"cuda:{index}").item()
    except (AssertionError, RuntimeError) as error:  # a CPU build raises the former
        raise UnusableGpuError(error) from error


def on_gpu() -> bool:
    return torch.cuda.is_available()


def device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if on_gpu() else torch.device("cpu")


def uses_bf16() -> bool:
    return torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu() else _cpu_bf16


def choose_cpu_precision(bf16: bool) -> None:
    """Say how this process computes from now on, if it has no GPU."""
    global _cpu_bf16
    _cpu_bf16 = bf16 and not on_gpu()
    if _cpu_bf16 and not _processor_has_bf16():
        raise UserError(
            f"compute.cpu_bf16: the processor of {_node()} has no bf16 instructions, and imitating "
            "them would be far slower than float32"
        )


def _processor_has_bf16() -> bool:
    return any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


def working_dtype() -> torch.dtype:
    return torch.bfloat16 if uses_bf16() else torch.float32


def mixed_precision() -> AbstractContextManager[Any]:
    return torch.autocast(device().type, torch.bfloat16, enabled=uses_bf16())


def uses_flash_attention() -> bool:
    return on_gpu() and uses_bf16() and _has_flash_attention()


def whereabouts() -> str:
    return f"{_node()}, {device()}, {torch.get_num_threads()} threads"


def peak_memory() -> str:
    """Describe the most that torch has held on this process's GPU. vLLM's share is not in it."""
    used, held = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    return f"{used / 1e9:.1f} GB in tensors, {held / 1e9:.1f} GB reserved"


def _node() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()
