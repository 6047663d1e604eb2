"""Log-probabilities from hidden states, without ever holding all the logits."""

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
        self, hidden: torch.Tensor, targets: torch.Tensor, temperature: float
    ) -> torch.Tensor:
        """`hidden` is [tokens, width]; returns [tokens]."""
        dtype = working_dtype()
        weight = self.weight if dtype == torch.float32 else self.weight.to(dtype)
        return _TargetLogprobs.apply(hidden.to(dtype), weight, targets, temperature)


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
            logprobs = _logprobs(states, weight, temperature)
            chosen.append(logprobs.gather(1, wanted[:, None])[:, 0])
            # For a frozen head, taking this now spares computing the logits a second time.
            if hidden_learns and not weight_learns:
                slopes.append(linear_back(_residuals(logprobs, wanted).to(hidden.dtype), weight))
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
            logprobs = _logprobs(states, weight, context.temperature)
            of_logits = _residuals(logprobs, wanted).mul_(scale).to(hidden.dtype)
            of_hidden.append(linear_back(of_logits, weight))
            if of_logits.dtype == of_weight.dtype:
                of_weight.addmm_(of_logits.T, states)
            else:
                of_weight += of_logits.T @ states
        return torch.cat(of_hidden), of_weight, None, None


def _logprobs(hidden: torch.Tensor, weight: torch.Tensor, temperature: float) -> torch.Tensor:
    logits = linear(hidden, weight).float()
    return (logits if temperature == 1 else logits.div_(temperature)).log_softmax(-1)


def _residuals(logprobs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Overwrites `logprobs`."""
    residuals = logprobs.exp_()
    residuals[torch.arange(len(targets), device=targets.device), targets] -= 1
    return residuals
