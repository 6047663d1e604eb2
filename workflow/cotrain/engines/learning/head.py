"""Log-probabilities and entropies, with only a small part of the logits in float32 at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from cotrain.engines.cpu import linear, linear_back
from cotrain.engines.devices import on_gpu, working_dtype

CHUNK = 256 if on_gpu() else 128  # tokens
LOGITS_AT_ONCE = 1 << (25 if on_gpu() else 21)


class ChunkedHead(torch.nn.Module):
    """A module, so that ZeRO-3 gathers the weight once however many chunks a rank has."""

    def __init__(self, weight: torch.nn.Parameter) -> None:
        super().__init__()
        self.weight = weight

    def forward(
        self, hidden: torch.Tensor, targets: torch.Tensor | None, temperature: float
    ) -> torch.Tensor:
        """Map [tokens, width] to each target's log-probability, or without targets to entropies."""
        dtype = working_dtype()
        if targets is None:
            weight = self.weight if dtype == torch.float32 else self.weight.to(dtype)
            chunks = (linear(states, weight).float() for states in hidden.to(dtype).split(CHUNK))
            return torch.cat([entropy(logits / temperature) for logits in chunks])
        return _TargetLogprobs.apply(hidden.to(dtype), self.weight, targets, temperature)


def entropy(logits: torch.Tensor) -> torch.Tensor:
    return torch.special.entr(logits.softmax(-1)).sum(-1)


def from_logits(
    logits: torch.Tensor, rows: torch.Tensor, targets: torch.Tensor | None, temperature: float
) -> torch.Tensor:
    """Return what `ChunkedHead` does, for these `rows` of logits that a model has computed."""
    if targets is None:
        return torch.cat([entropy(logits[few].float() / temperature) for few in rows.split(CHUNK)])
    return _RowLogprobs.apply(logits, rows, targets, temperature)


class _RowLogprobs(torch.autograd.Function):
    """Keeps the logits as they came, and takes each chunk's softmax again for the gradient."""

    @staticmethod
    def forward(
        context: Any,
        logits: torch.Tensor,
        rows: torch.Tensor,
        targets: torch.Tensor,
        temperature: float,
    ) -> torch.Tensor:
        context.save_for_backward(logits, rows, targets)
        context.temperature = temperature
        chunks = zip(rows.split(CHUNK), targets.split(CHUNK), strict=True)
        return torch.cat([_logprobs(logits[few], wanted, temperature) for few, wanted in chunks])

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        logits, rows, targets = context.saved_tensors
        of_logits = torch.zeros_like(logits)
        chunks = (tensor.split(CHUNK) for tensor in (rows, targets, gradient))
        for few, wanted, slopes in zip(*chunks, strict=True):
            chunk = logits[few].requires_grad_()
            with torch.enable_grad():
                logprobs = _logprobs(chunk, wanted, context.temperature)
            (of_logits[few],) = torch.autograd.grad(logprobs, chunk, slopes)
        return of_logits, None, None, None


def _logprobs(logits: torch.Tensor, targets: torch.Tensor, temperature: float) -> torch.Tensor:
    return (logits.float() / temperature).log_softmax(-1).gather(-1, targets[:, None])[:, 0]


class _Block(NamedTuple):
    """Some rows of the head, and all tokens' logits there."""

    rows: slice
    weight: torch.Tensor
    logits: torch.Tensor
    holds: torch.Tensor  # whether a token's target is among these rows
    places: torch.Tensor  # where, if so

    def at_targets(self, otherwise: torch.Tensor) -> torch.Tensor:
        return self.logits.gather(1, self.places).where(self.holds, otherwise)

    def masses(self, shift: torch.Tensor, of_targets: torch.Tensor | float) -> torch.Tensor:
        """Overwrite the logits with exp(logits - shift), but for the targets' own."""
        masses = self.logits.sub_(shift).exp_()
        own = torch.where(self.holds, of_targets, masses.gather(1, self.places))
        return masses.scatter_(1, self.places, own)


def _blocks(
    hidden: torch.Tensor, weight: torch.Tensor, targets: torch.Tensor, temperature: float
) -> Iterator[_Block]:
    """Go through the vocabulary, so that each weight is read once and each product is large."""
    size = max(8, LOGITS_AT_ONCE // max(hidden.shape) // 8 * 8)
    for first in range(0, len(weight), size):
        part, places = weight[first : first + size].to(hidden.dtype), targets[:, None] - first
        logits, within = linear(hidden, part).float(), places.clamp(0, len(part) - 1)
        if temperature != 1:
            logits /= temperature
        yield _Block(slice(first, first + size), part, logits, places == within, within)


class _TargetLogprobs(torch.autograd.Function):
    """With z = W h / T and r = softmax(z) - onehot(target), the gradient of log p in z is -r.

    The target's share of r is minus the sum of all others, which is exact even as p nears 1.
    """

    @staticmethod
    def forward(
        context: Any,
        hidden: torch.Tensor,
        weight: torch.Tensor,
        targets: torch.Tensor,
        temperature: float,
    ) -> torch.Tensor:
        hidden_learns, weight_learns, *_ = context.needs_input_grad
        # For a frozen head, taking r W now spares computing the logits a second time.
        is_frozen = hidden_learns and not weight_learns
        slopes = torch.zeros_like(hidden, dtype=torch.float32) if is_frozen else None
        chosen = others = torch.zeros(len(hidden), 1, device=hidden.device)
        top = torch.full_like(chosen, -torch.inf)  # so far; the sums are of exp(z - top)
        for block in _blocks(hidden, weight, targets, temperature):
            chosen = block.at_targets(chosen)
            before, top = top, top.maximum(block.logits.amax(1, keepdim=True))
            masses, decay = block.masses(top, 0.0), (before - top).exp()
            others = others * decay + masses.sum(1, keepdim=True)
            if slopes is not None:
                slopes.mul_(decay).add_(linear_back(masses.to(hidden.dtype), block.weight))
        total = others + (chosen - top).exp()
        context.temperature = temperature
        if slopes is not None:
            context.save_for_backward(slopes.addcmul_(-others, weight[targets]).div_(total))
        else:
            context.save_for_backward(hidden, weight, targets, top + total.log(), others / total)
        return (chosen - top - total.log())[:, 0]

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        scales = -gradient[:, None] / context.temperature
        if not context.needs_input_grad[1]:
            (slopes,) = context.saved_tensors
            return scales * slopes, None, None, None
        hidden, weight, targets, log_total, others = context.saved_tensors
        of_hidden, of_weight = (
            torch.zeros_like(hidden, dtype=torch.float32),
            torch.empty_like(weight),
        )
        for block in _blocks(hidden, weight, targets, context.temperature):
            of_logits = block.masses(log_total, -others).mul_(scales).to(hidden.dtype)
            of_hidden += linear_back(of_logits, block.weight)
            of_weight[block.rows] = of_logits.T @ hidden
        return of_hidden, of_weight, None, None
