"""From logits to tokens."""

from collections.abc import Mapping, Sequence

import torch
from torch.nn.functional import pad

from cotrain.errors import NonFiniteError

BLOCK = 128  # tokens of the vocabulary
LOWEST = -80.0  # its exponential is nothing beside 1, yet neither zero nor a slow subnormal


def choose(
    logits: torch.Tensor,
    temperatures: Sequence[float],
    draws: Sequence[float],
    forced: Mapping[int, int] | None = None,
) -> tuple[torch.Tensor, list[float], list[float]]:
    """Return each row's token, its log-probability and the row's entropy. Overwrites `logits`.

    A draw lies in [0, 1), and picks the token at that point of the cumulative distribution.
    `forced` has, by row, the tokens that are not drawn.
    """
    logits = logits.float()
    shifted = logits.sub_(logits.amax(-1, keepdim=True))
    if any(temperature not in (0, 1) for temperature in temperatures):
        shifted /= shifted.new_tensor([[temperature or 1] for temperature in temperatures])
    masses = shifted.clamp_(min=LOWEST).exp()
    # Finding the block first spares a running sum over the whole vocabulary.
    spare = -masses.shape[1] % BLOCK
    blocks = (pad(masses, (0, spare)) if spare else masses).unflatten(1, (-1, BLOCK))
    block_masses = blocks.sum(-1)
    total = block_masses.sum(-1, keepdim=True)
    if not total.isfinite().all():
        raise NonFiniteError("the model's output")
    point = torch.tensor(draws, dtype=torch.float64, device=logits.device)[:, None]
    block, point = _locate(block_masses, point)
    offset, _ = _locate(blocks[torch.arange(len(blocks)), block[:, 0]], point)
    tokens = block * BLOCK + offset
    if 0 in temperatures:
        greedy = torch.tensor([[t == 0] for t in temperatures], device=logits.device)
        tokens = torch.where(greedy, shifted.argmax(-1, keepdim=True), tokens)
    if forced:
        tokens[list(forced), 0] = tokens.new_tensor(list(forced.values()))
    logprobs = shifted.gather(-1, tokens) - total.log()
    entropies = total.log() - masses.mul_(shifted).sum(-1, keepdim=True) / total
    return tokens[:, 0], logprobs[:, 0].tolist(), entropies[:, 0].tolist()


def truncate(logits: torch.Tensor, temperature: float, top_k: int, top_p: float) -> None:
    """Rule out one row's unlikely tokens, in place: first by top-k, and then by top-p."""
    ordered = logits.topk(min(top_k or len(logits), len(logits))).values
    masses = (ordered.float() / temperature).softmax(-1)
    kept = (masses.cumsum(-1) - masses < top_p).sum() if top_p < 1 else len(ordered)
    logits.masked_fill_(logits < ordered[kept - 1], -torch.inf)


def _locate(masses: torch.Tensor, point: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Find the mass that lies at this fraction of a row's sum, and how far into it that is."""
    ends = masses.cumsum(-1, dtype=torch.float64)
    target = point.clamp(0, 1 - 1e-15) * ends[:, -1:]
    index = torch.searchsorted(ends, target, right=True)
    return index, 1 - (ends.gather(-1, index) - target) / masses.gather(-1, index)
