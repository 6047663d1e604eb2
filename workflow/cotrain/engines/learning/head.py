"""Log-probabilities and entropies, with only a few tokens' logits in float32 at a time."""

from typing import Any

import torch

from cotrain.engines.cpu import linear, linear_back
from cotrain.engines.devices import on_gpu, working_dtype

CHUNK = 256 if on_gpu() else 128  # tokens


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
        weight = self.weight if dtype == torch.float32 else self.weight.to(dtype)
        if targets is None:
            chunks = (linear(states, weight).float() for states in hidden.to(dtype).split(CHUNK))
            return torch.cat([entropy(logits / temperature) for logits in chunks])
        return _TargetLogprobs.apply(hidden.to(dtype), weight, targets, temperature)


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


class _TargetLogprobs(torch.autograd.Function):
    """With z = W h / T and r = softmax(z) - onehot(target), the gradient of log p in z is -r."""

    @staticmethod
    def forward(
        context: Any,
        hidden: torch.Tensor,
        weight: torch.Tensor,
        targets: torch.Tensor,
        temperature: float,
    ) -> torch.Tensor:
        hidden_learns, weight_learns, *_ = context.needs_input_grad
        chosen, slopes = [], []
        for states, wanted in zip(hidden.split(CHUNK), targets.split(CHUNK), strict=True):
            logprobs, masses = _softmax(states, weight, wanted, temperature)
            chosen.append(logprobs)
            # For a frozen head, taking this now spares computing the logits a second time.
            if hidden_learns and not weight_learns:
                slopes.append(linear_back(_residuals(masses, wanted).to(hidden.dtype), weight))
            del masses  # before the next chunk's are allocated
        context.temperature = temperature
        if slopes:
            context.save_for_backward(torch.cat(slopes))
        else:
            context.save_for_backward(hidden, weight, targets)
        return torch.cat(chosen)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        scales = -gradient[:, None] / context.temperature
        if not context.needs_input_grad[1]:
            (slopes,) = context.saved_tensors
            return scales * slopes, None, None, None
        hidden, weight, targets = context.saved_tensors
        of_hidden, of_weight = [], torch.zeros_like(weight, dtype=torch.float32)
        chunks = (tensor.split(CHUNK) for tensor in (hidden, targets, scales))
        for states, wanted, scale in zip(*chunks, strict=True):
            _, masses = _softmax(states, weight, wanted, context.temperature)
            of_logits = _residuals(masses, wanted).mul_(scale).to(hidden.dtype)
            of_hidden.append(linear_back(of_logits, weight))
            if of_logits.dtype == of_weight.dtype:
                of_weight.addmm_(of_logits.T, states)
            else:
                of_weight += of_logits.T @ states
        return torch.cat(of_hidden), of_weight, None, None


def _softmax(
    hidden: torch.Tensor, weight: torch.Tensor, targets: torch.Tensor, temperature: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the targets' log-probabilities, and overwrite the logits with probabilities."""
    logits = linear(hidden, weight).float()
    if temperature != 1:
        logits /= temperature
    chosen = logits.sub_(logits.amax(-1, keepdim=True)).gather(1, targets[:, None])
    total = logits.exp_().sum(-1, keepdim=True)
    return (chosen - total.log())[:, 0], logits.div_(total)


def _residuals(probabilities: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Compute the gradient's residuals, which overwrites `probabilities`."""
    probabilities[torch.arange(len(targets), device=targets.device), targets] -= 1
    return probabilities
