"""Savings for models that run on the CPU, where all arithmetic is float32.

Most checkpoints are bf16. Frozen weights may stay so, at half the memory, and be widened a block
at a time as they are used. That is exact, and the block is then in the processor's cache.
"""

import ctypes
import platform
from typing import Any

import torch

SMALLEST_WORTHWHILE = 1 << 16  # weights; below this, calling oneDNN costs more than it saves
BLOCK_WEIGHTS = 1 << 20


def keep_freed_memory() -> None:
    """Stop glibc from handing freed tensors to the kernel, which each step would fault in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def release_freed_memory() -> None:
    """Hand freed memory back, for when the tensors to come do not fit its gaps."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def blocks(weight: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return weight.split(max(1, BLOCK_WEIGHTS // weight.shape[1]))


def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Compute x @ weight.T in the precision of x, without a gradient."""
    if weight.dtype == x.dtype or weight.numel() <= BLOCK_WEIGHTS:
        return _product(x, weight.to(x.dtype))
    output, parts = x.new_empty(*x.shape[:-1], len(weight)), blocks(weight)
    for part, columns in zip(parts, output.split(len(parts[0]), -1), strict=True):
        columns.copy_(_product(x, part.to(x.dtype)))
    return output


def linear_back(gradient: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Compute gradient @ weight in the precision of the gradient."""
    parts = (weight,) if weight.dtype == gradient.dtype else blocks(weight)
    products = (
        _product(columns, part.to(gradient.dtype).T)
        for part, columns in zip(parts, gradient.split(len(parts[0]), -1), strict=True)
    )
    total = next(products)
    for product in products:
        total += product
    return total


def _product(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Multiply with oneDNN, which unlike MKL uses AVX-512 on AMD processors too."""
    suits = weight.is_cpu and weight.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    if suits and weight.numel() >= SMALLEST_WORTHWHILE:
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, None, "none", [], "")
    return x @ weight.T


def compute_in_float32(model: torch.nn.Module) -> None:
    """Make a frozen model compute in float32, while its matrices stay as they are stored."""
    for layer in model.modules():
        if type(layer) is torch.nn.Linear:
            layer.__class__ = FrozenLinear
        elif type(layer) is torch.nn.Embedding:
            layer.__class__ = FrozenEmbedding
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data = parameter.data.float()


class FrozenEmbedding(torch.nn.Embedding):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input).float()


class FrozenLinear(torch.nn.Linear):
    graph_only = False  # whether, in a pass that takes gradients, nothing reads its output

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        output = _FrozenProduct.apply(
            input, self.weight, self.graph_only and torch.is_grad_enabled()
        )
        return output if self.bias is None else output + self.bias


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, unread: bool) -> torch.Tensor:
        context.weight = weight
        return x.new_zeros(*x.shape[:-1], len(weight)) if unread else linear(x, weight)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return linear_back(gradient, context.weight), None, None
