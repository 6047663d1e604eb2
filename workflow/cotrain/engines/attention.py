"""Attention within a pack, which transformers can call in place of its own."""

import inspect
import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from cotrain.engines.devices import device, mixed_precision, on_gpu, working_dtype
from cotrain.engines.packing import Pack

PACKED = "cotrain_packed"
# Keys and values may have fewer heads than queries. torch 2.11 needs no flag for that.
_GROUPED: dict[str, Any] = (
    {"enable_gqa": True} if "enable_gqa" in inspect.signature(varlen_attn).parameters else {}
)
# Lengths of prompts and completions: across the kernel's tiles, within one, and a lone token.
_TRIAL_PACKS = ([(150, 140), (150, 3), (4, 9), (4, 1), (1, 2)], [(1, 0)])
_TRIAL_WINDOWS = (None, 5)

Kernel = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, Pack, int | None], torch.Tensor]

log = logging.getLogger(__name__)


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, pack: Pack, window: int | None
) -> torch.Tensor:
    """Attend with explicit masks, on any device and in any precision.

    All tensors are [tokens, heads, width]. Keys and values may have fewer heads.
    """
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
    """Arrange a block's tokens as [segments, heads, tokens, width]."""
    return tensor.index_select(0, indices.flatten()).unflatten(0, indices.shape).transpose(1, 2)


def attend_varlen(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, pack: Pack, window: int | None
) -> torch.Tensor:
    """Attend with torch's FlashAttention, which needs no mask or padding, but a GPU and bf16."""
    keys, query_bounds, key_bounds = pack.ragged
    # Its causal mask lines up the last query with the last key, so a prefix is seen whole.
    output: Any = varlen_attn(
        query.to(value.dtype).contiguous(),  # rotary embeddings leave queries and keys in float32
        key.to(value.dtype).index_select(0, keys),
        value.index_select(0, keys),
        query_bounds,
        key_bounds,
        max(len(segment.own) for segment in pack.segments),
        max(segment.length for segment in pack.segments),
        window_size=(window - 1 if window else -1, 0),
        **_GROUPED,
    )
    return output


def kernel_for(heads: int, key_heads: int, width: int) -> Kernel:
    """Return the leanest kernel that computes attention of this shape correctly here."""
    possible = on_gpu() and working_dtype() == torch.bfloat16 and width % 8 == 0
    return attend_varlen if possible and varlen_agrees(heads, key_heads, width) else attend


@cache
def varlen_agrees(heads: int, key_heads: int, width: int) -> bool:
    """Try `attend_varlen` against `attend`, in its output and in all three gradients.

    torch does not document how it aligns queries with a longer run of keys, and its back ends
    differ in that. The wrong alignment would raise no error.
    """
    trials = ((lengths, window) for lengths in _TRIAL_PACKS for window in _TRIAL_WINDOWS)
    try:
        if all(_agrees(*trial, (heads, key_heads, key_heads, heads), width) for trial in trials):
            return True
        fault = "its results differ from those of masked attention"
    except RuntimeError as error:
        fault = str(error).partition("\n")[0]
    log.warning("attention takes masks, and more time and memory; FlashAttention failed: %s", fault)
    return False


@torch.enable_grad()
def _agrees(
    lengths: list[tuple[int, int]], window: int | None, heads: tuple[int, ...], width: int
) -> bool:
    pack = Pack([([prompt] * prompt, [0] * own) for prompt, own in lengths], device())
    chance = torch.Generator().manual_seed(0)
    drawn = [torch.randn(pack.ids.numel(), n, width, generator=chance).bfloat16() for n in heads]

    def results(kernel: Kernel, dtype: torch.dtype) -> list[torch.Tensor]:
        query, key, value, slope = (t.to(device(), dtype, copy=True) for t in drawn)
        inputs = [tensor.requires_grad_() for tensor in (query, key, value)]
        output = kernel(query, key, value, pack, window)
        return [t.float().flatten(1) for t in (output, *torch.autograd.grad(output, inputs, slope))]

    pairs = zip(results(attend_varlen, torch.bfloat16), results(attend, torch.float32), strict=True)
    # Token by token. Rounding is under 1% of a token's values, and one wrong key among few is 20%.
    return all(
        (_rms(found - expected) <= 0.05 * _rms(expected) + 0.01).all() for found, expected in pairs
    )


def _rms(rows: torch.Tensor) -> torch.Tensor:
    return rows.square().mean(1).sqrt()


def packed_states(body: Any, pack: Pack, kernel: Kernel) -> torch.Tensor:
    """Run a model whose attention is `PACKED`, and return its last states at the pack's outputs."""
    no_mask = pack.ids.new_empty(1, 1, 0, 0)  # given four dimensions, transformers builds none
    with mixed_precision():
        hidden = body(
            input_ids=pack.ids,
            position_ids=pack.positions,
            attention_mask=no_mask,
            use_cache=False,
            pack=pack,
            pack_kernel=kernel,
        ).last_hidden_state
    return hidden[0].index_select(0, pack.outputs)


def _forward(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    pack: Pack | None = None,
    pack_kernel: Kernel = attend,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if pack is None:  # the same model also samples
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    query, key, value = (part.squeeze(0).transpose(0, 1) for part in (query, key, value))
    return pack_kernel(query, key, value, pack, options.get("sliding_window"))[None], None


AttentionInterface.register(PACKED, _forward)
AttentionMaskInterface.register(PACKED, sdpa_mask)
