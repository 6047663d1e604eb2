"""The clipped policy-gradient loss. All tensors are [turns, tokens]."""

import torch

from cotrain.config.training import Loss


def kl_estimate(logprobs: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """exp(d) - d - 1 with d = log π_ref - log π, which is never negative."""
    difference = reference - logprobs
    return torch.expm1(difference) - difference


def token_losses(
    logprobs: torch.Tensor,
    old: torch.Tensor,
    reference: torch.Tensor | None,
    advantages: torch.Tensor,
    settings: Loss,
) -> torch.Tensor:
    ratio = (logprobs - old).exp()
    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
    losses = -torch.minimum(ratio * advantages, clipped * advantages)
    if reference is None or settings.kl == 0:
        return losses
    kl = kl_estimate(logprobs, reference)
    return losses + settings.kl * (kl * ratio if settings.unbiased_kl else kl)


def token_weights(mask: torch.Tensor, turns: int, tokens: int, settings: Loss) -> torch.Tensor:
    """Each token's share of the loss.

    `turns` and `tokens` count the whole batch, so that micro-batches simply add up.
    """
    if settings.average == "token":
        return mask / tokens
    return mask / (mask.sum(-1, keepdim=True) * turns)
