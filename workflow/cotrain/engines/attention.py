"""Attention within a pack, which transformers can call in place of its own."""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from cotrain.engines.devices import uses_flash_attention
from cotrain.engines.packing import Pack

PACKED = "cotrain_packed"


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, pack: Pack, window: int | None
) -> torch.Tensor:
    """All tensors are [tokens, heads, width]. Keys and values may have fewer heads."""
    if uses_flash_attention():
        return _flash(query, key, value, pack, window)
    if query.is_cuda:  # the kernel that takes a mask there cannot share heads
        sharing = query.shape[1] // key.shape[1]
        key, value = (part.repeat_interleave(sharing, dim=1) for part in (key, value))
    outputs = []
    for block in pack.blocks:
        mask = block.mask(window)
        output = scaled_dot_product_attention(
            _rows(query, block.queries),
            _rows(key, block.keys),
            _rows(value, block.keys),
            attn_mask=mask,
            is_causal=mask is None,
            enable_gqa=not query.is_cuda,
        )
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).index_select(0, pack.from_blocks)


def _rows(tensor: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """[segments, heads, tokens, width]"""
    return tensor.index_select(0, indices.flatten()).unflatten(0, indices.shape).transpose(1, 2)


def _flash(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, pack: Pack, window: int | None
) -> torch.Tensor:
    from flash_attn import flash_attn_varlen_func

    keys, query_bounds, key_bounds = pack.ragged
    # Its causal mask lines up the last query with the last key, so a prefix is seen whole.
    return flash_attn_varlen_func(
        query.to(value.dtype),  # rotary embeddings leave queries and keys in float32
        key.to(value.dtype).index_select(0, keys),
        value.index_select(0, keys),
        query_bounds,
        key_bounds,
        max(len(segment.own) for segment in pack.segments),
        max(segment.length for segment in pack.segments),
        causal=True,
        window_size=(window - 1, 0) if window else (-1, -1),
    )


def _forward(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    pack: Pack | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if pack is None:  # the same model also samples
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    query, key, value = (part.squeeze(0).transpose(0, 1) for part in (query, key, value))
    return attend(query, key, value, pack, options.get("sliding_window"))[None], None


AttentionInterface.register(PACKED, _forward)
AttentionMaskInterface.register(PACKED, sdpa_mask)
