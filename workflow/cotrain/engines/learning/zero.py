"""DeepSpeed's ZeRO: its settings, and its sharded state as whole tensors."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from accelerate import PartialState

from cotrain.config.training import Compute
from cotrain.engines.devices import device, on_gpu, uses_bf16, working_dtype
from cotrain.engines.learning.state import WEIGHT, TrainingState
from cotrain.errors import NonFiniteError

# We scale the loss and mark the last pass ourselves.
UNSCALED = {"train_micro_batch_size_per_gpu": 1, "gradient_accumulation_steps": 1}


def zero_config(compute: Compute) -> dict[str, Any]:
    stage = {"zero2": 2, "zero3": 3}[compute.sharding]
    zero: dict[str, Any] = {"stage": stage}
    if not on_gpu():  # the defaults reserve gigabytes to keep a GPU's links busy
        zero |= {"reduce_bucket_size": 1 << 22, "allgather_bucket_size": 1 << 22}
    if compute.offload:
        host = {"device": "cpu", "pin_memory": on_gpu()}
        zero |= {"offload_optimizer": host} | ({"offload_param": host} if stage == 3 else {})
    return {
        "zero_optimization": zero,
        "bf16": {"enabled": uses_bf16()},
        "data_types": {"grad_accum_dtype": "fp32"},
        # Torch's fused AdamW is fast on the host too, and needs no compiler on compute nodes.
        "zero_force_ds_cpu_optimizer": False,
    }


def start_deepspeed() -> None:
    """Tell accelerate of the process group. Left to itself, it finds none on CPUs."""
    import deepspeed

    # On CPUs it would spend a minute compiling this, which only inference uses.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    os.environ["ACCELERATE_USE_DEEPSPEED"] = "true"
    PartialState(backend=torch.distributed.get_backend())


def exact_weights(parameters: Mapping[str, torch.nn.Parameter]) -> dict[str, torch.Tensor]:
    """Return the weights that `place` will round. DeepSpeed copies only the rounded ones."""
    return {name: p.data for name, p in parameters.items() if p.dtype != working_dtype()}


def round_onto_device(parameters: Iterable[torch.nn.Parameter]) -> None:
    for parameter in parameters:
        _move(parameter, working_dtype())


def _move(parameter: torch.nn.Parameter, dtype: torch.dtype) -> None:
    quantised = parameter.dtype not in (torch.float32, torch.float16, torch.bfloat16)
    moved = parameter.data.to(device())  # first, so that the host holds no copy
    parameter.data = moved if quantised else moved.to(dtype)


def place(model: torch.nn.Module, compute: Compute) -> None:
    """Round a model's weights and move them to the device. Under ZeRO-3, shard each at once.

    DeepSpeed would make a rounded copy of them all on the host, and move that whole to each GPU.
    """
    if compute.sharding == "zero3":
        _shard(model, compute)
    else:
        round_onto_device(model.parameters())
    for buffer in model.buffers():  # they keep their precision, as they do in DeepSpeed
        buffer.data = buffer.data.to(device())


def _shard(model: torch.nn.Module, compute: Compute) -> None:
    from deepspeed import zero
    from deepspeed.runtime.keep_in_fp32 import keep_in_fp32_pattern

    # Some models name a few weights that bf16 is too coarse for, and offload cannot keep those.
    delicate = None if compute.offload else keep_in_fp32_pattern(model, None, working_dtype())
    first: Any = None
    for name, parameter in model.named_parameters():
        dtype = torch.float32 if delicate and delicate.search(name) else working_dtype()
        _move(parameter, dtype)
        if first is None:
            first, config = parameter, zero_config(compute) | UNSCALED
            zero.Init(
                torch.nn.ParameterList([first]), config_dict_or_path=config, dtype=working_dtype()
            )
        else:
            first.convert_to_zero_parameters([parameter])


class ShardedState(TrainingState):
    def __init__(
        self,
        parameters: Mapping[str, torch.nn.Parameter],
        engine: Any,
        exact: Mapping[str, torch.Tensor],
    ) -> None:
        self._zero = engine.optimizer
        self._shards_weights = engine.zero_optimization_stage() == 3
        super().__init__(parameters, self._zero.optimizer)
        for name, weight in exact.items():
            self._write(name, WEIGHT, weight)

    def read(self, name: str, part: str = WEIGHT) -> torch.Tensor:
        from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state

        if part == WEIGHT:
            return safe_get_full_fp32_param(self.parameters[name]).detach()
        return safe_get_full_optimizer_state(self.parameters[name], part)

    def _stepped(self) -> list[torch.Tensor]:
        zero = self._zero
        if self._shards_weights:
            return zero.fp32_partitioned_groups_flat
        return zero.single_partition_of_fp32_groups

    def _start_moments(self, steps: int) -> None:
        super()._start_moments(steps)
        if not self._shards_weights:  # it would link parameters to moments only at its first step
            self._zero._lazy_init_hp_params_optimizer_state()

    def _write(self, name: str, part: str, value: torch.Tensor) -> None:
        parameter: Any = self.parameters[name]
        moment = None if part == WEIGHT else part
        if not self._shards_weights:
            parameter.set_full_hp_param(value, moment)
            return
        # Padded here, because ZeRO-3's setter for whole tensors fails on uneven shares.
        size = parameter.partition_numel()
        share = value.flatten()[torch.distributed.get_rank() * size :][:size].to(device())
        share = torch.nn.functional.pad(share, (0, size - len(share)))
        self._zero.set_local_hp_param(share, parameter, moment)

    def _publish_weights(self) -> None:
        if not self._shards_weights:
            self._zero.update_lp_params()
            return
        for group in range(len(self._stepped())):
            self._zero._reassign_or_swap_out_partitioned_parameters(group)
        self._zero._partition_all_parameters()  # drops whole copies of the earlier weights


def checked_norm(engine: Any) -> float:
    """Return the last gradient's norm, or raise: DeepSpeed would skip a non-finite one."""
    norm = float(engine.get_global_grad_norm() or 0)
    if engine.optimizer.overflow or not 0 <= norm < math.inf:
        raise NonFiniteError("the gradient")
    return norm
