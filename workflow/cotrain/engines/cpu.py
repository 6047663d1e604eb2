"""Savings for models that run on the CPU."""

import ctypes
import platform
from typing import Any

import torch

SMALLEST_WORTHWHILE = 1 << 16  # weights; below this, calling oneDNN costs more than it saves


def keep_freed_memory() -> None:
    """glibc hands freed tensors back to the kernel, and each step pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def use_onednn(model: torch.nn.Module) -> None:
    """Run frozen linear layers on oneDNN, which unlike MKL uses AVX-512 on AMD processors too."""
    if not torch.backends.mkldnn.is_available():
        return
    for layer in model.modules():
        if type(layer) is not torch.nn.Linear or layer.weight.numel() < SMALLEST_WORTHWHILE:
            continue
        if layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            layer.__class__ = OneDnnLinear


class OneDnnLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if any(parameter.requires_grad for parameter in self.parameters()):
            return super().forward(input)
        return _FrozenLinear.apply(input, self.weight, self.bias)


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any) -> torch.Tensor:
        context.weight = weight
        return _linear(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return _linear(gradient, context.weight.t(), None), None, None


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")
