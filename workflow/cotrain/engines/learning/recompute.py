"""Gradient checkpointing. The switch in transformers would turn dropout on as well."""

from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from cotrain.engines.architectures import misfit
from cotrain.engines.cpu import FrozenLinear
from cotrain.engines.devices import on_gpu


def recompute_activations(model: Any) -> None:
    # On a CPU, a graph's small nodes come to lie between the freed activations, and glibc can then
    # reuse few of those. The reentrant form builds no graph, but suits neither DDP nor every model.
    reentrant = not (on_gpu() or torch.distributed.is_initialized() or misfit(model))
    layers = (m for m in model.modules() if isinstance(m, GradientCheckpointingLayer))
    for layer in layers:
        layer.forward = partial(_checkpointed, layer.forward, reentrant)
        if reentrant:  # the second pass needs a layer's last product for its gradient alone
            for last in layer.mlp.down_proj.modules():
                if isinstance(last, FrozenLinear):
                    last.graph_only = True


def _checkpointed(forward: Any, reentrant: bool, *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    if reentrant:
        args[0].requires_grad_()  # or, after frozen embeddings, no adapter would get a gradient
    return checkpoint(partial(forward, **kwargs), *args, use_reentrant=reentrant)
