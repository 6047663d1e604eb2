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


def ratios(
    logprobs: torch.Tensor, old: torch.Tensor, lengths: Sequence[int], settings: Loss
) -> torch.Tensor:
    """Return each token's importance ratio. `lengths` are those of the turns.

    Under GSPO it is the geometric mean over the token's turn. Its gradient is still the token's
    own, which gives the same sum, and lets advantages differ within a turn.
    """
    log_ratios = logprobs - old
    if settings.objective == "gspo":
        turns = log_ratios.detach().split(list(lengths))
        means = torch.cat([turn.mean().expand_as(turn) for turn in turns])
        log_ratios = means + (logprobs - logprobs.detach())
    return log_ratios.exp()


def is_clipped(ratio: torch.Tensor, advantages: torch.Tensor, settings: Loss) -> torch.Tensor:
    """Return which tokens' gradients the clip changes."""
    above = ratio > 1 + (settings.clip_high or settings.clip)
    if settings.objective == "cispo":
        return above & (advantages != 0)
    return (above & (advantages > 0)) | ((ratio < 1 - settings.clip) & (advantages < 0))


def token_losses(
    logprobs: torch.Tensor,
    old: torch.Tensor,
    reference: torch.Tensor | None,
    advantages: torch.Tensor,
    settings: Loss,
    ratio: torch.Tensor | None = None,
) -> torch.Tensor:
    """Return the losses. `ratio` is that of `ratios`, unless it is the token's own."""
    own = (logprobs - old).exp()
    ratio, highest = own if ratio is None else ratio, 1 + (settings.clip_high or settings.clip)
    if settings.objective == "cispo":
        losses = -ratio.detach().clamp(max=highest) * advantages * logprobs
    else:
        clipped = ratio.clamp(1 - settings.clip, highest)
        losses = -torch.minimum(ratio * advantages, clipped * advantages)
    if reference is None or settings.kl == 0:
        return losses
    if settings.kl_estimator == "k2":
        return losses + settings.kl * (reference - logprobs).square() / 2
    kl = kl_estimate(logprobs, reference)
    return losses + settings.kl * (kl * own if settings.unbiased_kl else kl)


def token_shares(lengths: Sequence[int], settings: Loss, limit: int = 1) -> list[float]:
    """Return what one token of each sample weighs in the loss.

    `lengths` covers the whole batch, so that micro-batches and ranks simply add up.
    `limit` is the role's `max_new_tokens`.
    """
    if settings.average in ("sum", "constant"):
        return [1 / len(lengths) / (1 if settings.average == "sum" else limit) for _ in lengths]
    tokens = sum(lengths)
    return [1 / (tokens if settings.average == "token" else n * len(lengths)) for n in lengths]
