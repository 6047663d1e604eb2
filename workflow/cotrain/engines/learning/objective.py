"""The clipped policy-gradient loss. Every tensor has one value for each token."""

from collections.abc import Sequence

import torch

from cotrain.config.training import Loss


def kl_estimate(logprobs: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """Return exp(d) - d - 1 with d = log π_ref - log π, which is never negative."""
    difference = reference - logprobs
    return torch.expm1(difference) - difference


def importance_weights(old: torch.Tensor, sampled: torch.Tensor, settings: Loss) -> torch.Tensor:
    """Correct for a sampler whose probabilities are not quite the learner's."""
    if settings.importance_cap is None:
        return torch.ones_like(old)
    return (old - sampled).exp().clamp(max=settings.importance_cap)


def with_entropy_bonus(advantages: torch.Tensor, old: torch.Tensor, settings: Loss) -> torch.Tensor:
    """Add -log π to the advantages. The entropy's gradient is the mean of -log π · ∇log π."""
    return advantages - settings.entropy * old if settings.entropy else advantages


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
    if settings.kl_estimator == "k2":
        return losses + settings.kl * (reference - logprobs).square() / 2
    kl = kl_estimate(logprobs, reference)
    return losses + settings.kl * (kl * ratio if settings.unbiased_kl else kl)


def token_shares(lengths: Sequence[int], settings: Loss) -> list[float]:
    """Return what one token of each sample weighs in the loss.

    `lengths` covers the whole batch, so that micro-batches and ranks simply add up.
    """
    if settings.average == "sum":
        return [1 / len(lengths) for _ in lengths]
    tokens = sum(lengths)
    return [1 / (tokens if settings.average == "token" else n * len(lengths)) for n in lengths]
