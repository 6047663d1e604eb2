"""Savings for models that run on the CPU."""

import ctypes
import platform
from typing import Any

import torch

SMALLEST_WORTHWHILE = 1 << 16  # weights; below this, calling oneDNN costs more than it saves
FEW_ROWS = 64


def keep_freed_memory() -> None:
    """glibc hands freed tensors back to the kernel, and each step pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def suits_onednn(weight: torch.Tensor) -> bool:
    """oneDNN, unlike MKL, uses AVX-512 on AMD processors too."""
    plain = weight.is_cpu and weight.dtype == torch.float32
    return plain and weight.numel() >= SMALLEST_WORTHWHILE and torch.backends.mkldnn.is_available()


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """As torch's own, but without a gradient."""
    if not suits_onednn(weight):
        return torch.nn.functional.linear(x, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")


def linear_of_few(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """`linear` for the few rows of a decoding step.

    Both libraries repack their right-hand matrix at each call, so here that is `x`, not the weight.
    """
    if len(x) > FEW_ROWS or not suits_onednn(weight):
        return linear(x, weight, bias)
    product = torch.ops.mkldnn._linear_pointwise(weight, x.T.contiguous().T, None, "none", [], "").T
    return product if bias is None else product.add_(bias)


def use_onednn(model: torch.nn.Module) -> None:
    """For a model's frozen linear layers."""
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and suits_onednn(layer.weight):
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
        return linear(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return linear(gradient, context.weight.t()), None, None
