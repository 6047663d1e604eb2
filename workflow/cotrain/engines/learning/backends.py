"""How a policy's gradient is summed over passes and ranks, and then applied.

Each policy has a back end and an optimiser of its own: under ZeRO, one shared optimiser would let
an idle policy drift on its momentum.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

import torch
from accelerate import Accelerator, DeepSpeedPlugin
from accelerate.state import is_initialized
from accelerate.utils import DistributedDataParallelKwargs
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from cotrain.config.policy import Optimizer
from cotrain.config.training import Compute
from cotrain.engines.devices import on_gpu
from cotrain.engines.learning.state import TrainingState
from cotrain.engines.learning.zero import (
    UNSCALED,
    ShardedState,
    checked_norm,
    exact_weights,
    place,
    start_deepspeed,
    zero_config,
)
from cotrain.errors import NonFiniteError

Parameters = Mapping[str, torch.nn.Parameter]


class Backend(Protocol):
    scorer: Any
    state: TrainingState

    def one_pass(self, last: bool) -> AbstractContextManager[None]:
        """Surround a forward and a backward pass. Every rank makes equally many."""
        ...

    def backward(self, loss: torch.Tensor) -> None:
        """Add to the gradients, which are summed over passes and over ranks."""
        ...

    def step(self, rate: float) -> float:
        """Step the optimiser, and return the gradient's norm before clipping."""
        ...

    def beside(self, scorer: torch.nn.Module) -> Any:
        """Place and round a frozen scorer like the trained one, so that KL starts at 0."""
        ...


def backend_of(
    scorer: torch.nn.Module, parameters: Parameters, settings: Optimizer, compute: Compute
) -> Backend:
    if compute.sharding == "none":
        return Replicated(scorer, parameters, settings)
    return Sharded(scorer, parameters, settings, compute)


def counted_ranks(accelerator: Any) -> int:
    """Set up wrongly, accelerate counts one rank in silence, and gradients are off by a factor."""
    ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    if accelerator.num_processes != ranks:
        raise RuntimeError(f"accelerate counts {accelerator.num_processes} of {ranks} ranks")
    return ranks


def _adamw(parameters: Parameters, settings: Optimizer) -> torch.optim.Optimizer:
    return torch.optim.AdamW(parameters.values(), weight_decay=settings.weight_decay, fused=True)


class Replicated:
    """One process, or DDP."""

    def __init__(self, scorer: torch.nn.Module, parameters: Parameters, settings: Optimizer):
        ddp = DistributedDataParallelKwargs(
            broadcast_buffers=False,
            find_unused_parameters=True,  # such as a vision tower
            gradient_as_bucket_view=True,
        )
        self._accelerator = Accelerator(cpu=not on_gpu(), kwargs_handlers=[ddp])
        self._ranks = counted_ranks(self._accelerator)
        # One process has nothing to prepare, and accelerate would import DeepSpeed to learn that.
        alone = not torch.distributed.is_initialized()
        self.scorer = scorer if alone else self._accelerator.prepare(scorer)
        self._optimizer = _adamw(parameters, settings)
        self._max_norm = settings.max_grad_norm
        self.state = TrainingState(parameters, self._optimizer)

    def one_pass(self, last: bool) -> AbstractContextManager[None]:
        return nullcontext() if last else self._accelerator.no_sync(self.scorer)

    def backward(self, loss: torch.Tensor) -> None:
        (loss * self._ranks).backward()  # DDP takes the mean

    def step(self, rate: float) -> float:
        norm = torch.nn.utils.clip_grad_norm_(self.state.parameters.values(), self._max_norm)
        if not norm.isfinite():
            raise NonFiniteError("the gradient")
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return norm.item()

    def beside(self, scorer: torch.nn.Module) -> Any:
        return scorer


class Sharded:
    """ZeRO-2 or ZeRO-3."""

    def __init__(
        self, scorer: torch.nn.Module, parameters: Parameters, settings: Optimizer, compute: Compute
    ) -> None:
        self._compute = compute
        exact = exact_weights(parameters)
        accelerator = self._new_accelerator()
        accelerator.deepspeed_plugin.deepspeed_config["gradient_clipping"] = settings.max_grad_norm
        self._ranks = counted_ranks(accelerator)
        place(scorer, compute)
        optimizer = _adamw(parameters, settings)
        self.scorer, _ = accelerator.prepare(scorer, optimizer)
        self.state: TrainingState = ShardedState(parameters, self.scorer, exact)

    @contextmanager
    def one_pass(self, last: bool) -> Iterator[None]:
        self.scorer.set_gradient_accumulation_boundary(last)
        yield

    def backward(self, loss: torch.Tensor) -> None:
        # Not accelerate's, which would step before the loss of every rank is known to be finite.
        self.scorer.backward(loss * self._ranks)

    def step(self, rate: float) -> float:
        for group in self.scorer.optimizer.param_groups:
            group["lr"] = rate
        self.scorer.step()
        return checked_norm(self.scorer)

    def beside(self, scorer: torch.nn.Module) -> Any:
        place(scorer, self._compute)
        if self._compute.sharding == "zero3":
            return self._new_accelerator().prepare(scorer)
        return scorer

    def _new_accelerator(self) -> Any:
        """Make an accelerator. Each holds one DeepSpeed engine, with the first one's settings."""
        if is_initialized():
            return Accelerator()
        config = zero_config(self._compute) | UNSCALED
        start_deepspeed()
        plugin = DeepSpeedPlugin(config, zero3_init_flag=False)
        accelerator = Accelerator(deepspeed_plugin=plugin)
        unset_hf_deepspeed_config()  # or transformers would load every later model in shards
        return accelerator
