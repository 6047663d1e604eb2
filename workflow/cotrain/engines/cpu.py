"""Savings for models that run on the CPU, where all arithmetic is float32.

Most checkpoints are bf16. Frozen weights may stay so, at half the memory, and be widened a block
at a time as they are used. That is exact, and the block is then in the processor's cache.
"""

from typing import Any

import torch

SMALLEST_WORTHWHILE = 1 << 16  # weights; below this, calling oneDNN costs more than it saves
BLOCK_WEIGHTS = 1 << 20
# MKL, behind torch's own product, is the faster with AVX2. But it uses no AVX-512 on AMD's.
PREFERS_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512"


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
    suits = weight.is_cpu and weight.dtype == torch.float32
    if PREFERS_ONEDNN and suits and weight.numel() >= SMALLEST_WORTHWHILE:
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

    def forward(
        self, input: torch.Tensor, down: torch.Tensor | None = None, up: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Compute input @ (weight + up @ down).T + bias."""
        unread = self.graph_only and torch.is_grad_enabled()
        output = _FrozenProduct.apply(input.flatten(0, -2), self.weight, down, up, unread)
        output = output.unflatten(0, input.shape[:-1])
        return output if self.bias is None else output + self.bias


class _FrozenProduct(torch.autograd.Function):
    """An adapter's products are added in place, which spares two passes over each result."""

    @staticmethod
    def forward(
        context: Any, x: torch.Tensor, weight: torch.Tensor, down: Any, up: Any, unread: bool
    ) -> torch.Tensor:
        context.weight = weight
        output = x.new_zeros(len(x), len(weight)) if unread else linear(x, weight)
        if down is None:
            return output
        low_rank = x @ down.T
        context.save_for_backward(x, low_rank, down, up)
        return output if unread else output.addmm_(low_rank, up.T)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        of_x, saved = linear_back(gradient, context.weight), context.saved_tensors
        if not saved:
            return of_x, None, None, None, None
        x, low_rank, down, up = saved
        of_low_rank = gradient @ up
        of_up = (low_rank.T @ gradient).T
        return of_x.addmm_(of_low_rank, down), None, of_low_rank.T @ x, of_up, None
