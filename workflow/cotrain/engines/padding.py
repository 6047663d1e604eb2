"""Sequences of unequal length as one batch."""

from collections.abc import Sequence

import torch


def pad_left(
    rows: Sequence[Sequence[float]], dtype: torch.dtype, device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pad rows on the left, and return the values and the mask, both [rows, longest].

    The mask comes from lengths and never from values: padding is often the stop token too.
    """
    width = max(map(len, rows))
    values = torch.tensor([[0] * (width - len(row)) + list(row) for row in rows], dtype=dtype)
    starts = torch.tensor([width - len(row) for row in rows])
    return values.to(device), (torch.arange(width) >= starts[:, None]).to(device)


def model_inputs(rows: Sequence[Sequence[int]], device: torch.device) -> dict[str, torch.Tensor]:
    ids, mask = pad_left(rows, torch.long, device)
    positions = (mask.cumsum(-1) - 1).clamp(min=0)
    return {"input_ids": ids, "attention_mask": mask.long(), "position_ids": positions}
