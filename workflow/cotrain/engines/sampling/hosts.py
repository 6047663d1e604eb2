"""A job's policies on one rank, ready to sample with their latest weights."""

import logging
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import torch

from cotrain.config.policy import Lora
from cotrain.config.training import SAMPLING_SHARE, Compute
from cotrain.core.turns import Completion, Request
from cotrain.core.weights import Weights, adapter_settings
from cotrain.engines.devices import device, on_gpu, working_dtype
from cotrain.engines.heap import release_freed_memory
from cotrain.engines.learning.learner import Learner
from cotrain.engines.learning.zero import round_onto_device
from cotrain.engines.models import LoadedPolicy, ModelLoader, load_config, load_renderer
from cotrain.engines.sampling.local import TransformersSampler
from cotrain.engines.sampling.servable import adapter_obstacle
from cotrain.engines.sampling.vllm import Placement, VllmEngine, check_options, unservable
from cotrain.errors import UserError, missing_extra
from cotrain.process_group import ProcessGroup
from cotrain.store.space import naming_full_disk

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PolicyHandle:
    """A policy that samples. It is frozen unless it has a learner."""

    weights: Weights  # as the job found them
    lora: Lora | None = None  # the adapter that learns
    learner: Learner | None = None
    origin: Weights | None = None  # a model of the same shape, whose path is alike in every round

    @property
    def fully_tuned(self) -> bool:
        return self.learner is not None and self.lora is None


class Host(Protocol):
    span: int  # of every so many ranks, the first samples, on the GPUs of them all

    def update(self, name: str, learner: Learner) -> None:
        """Take a learner's weights. Every rank calls this, since each may hold a share."""
        ...

    def sample(self, name: str, requests: Sequence[Request]) -> list[Completion]: ...

    def rest(self) -> None:
        """Give the memory back to the learners."""
        ...

    def close(self) -> None: ...


def host_of(
    handles: Mapping[str, PolicyHandle],
    compute: Compute,
    world: ProcessGroup,
    loader: ModelLoader | None,
    learning: bool,
) -> Host:
    if handles and _wants_vllm(handles, compute):
        check_options(compute.vllm.options)
        log.info("sampling with vLLM")
        return VllmHost(handles, compute, world, learning)
    return TransformersHost(handles, compute, loader)


def _wants_vllm(handles: Mapping[str, PolicyHandle], compute: Compute) -> bool:
    if compute.sampler == "transformers" or (compute.sampler == "auto" and not on_gpu()):
        return False
    obstacle = _vllm_obstacle(handles)
    if obstacle and compute.sampler == "vllm":
        raise obstacle
    if obstacle:
        log.warning("sampling with transformers, which is slower. %s", obstacle)
    return obstacle is None


def _vllm_obstacle(handles: Mapping[str, PolicyHandle]) -> UserError | None:
    if find_spec("vllm") is None:
        return missing_extra("compute.sampler: vLLM", "gpu")
    for name, handle in handles.items():
        has_adapter = bool(handle.lora if handle.learner else handle.weights.adapter)
        learning = handle.learner.policy if handle.learner else None
        reason = unservable(load_config(handle.weights), has_adapter)
        if reason := reason or adapter_obstacle(handle.weights, learning):
            return UserError(f"compute.sampler: vLLM cannot serve {name}, because {reason}")
    return None


class TransformersHost:
    span = 1

    def __init__(
        self, handles: Mapping[str, PolicyHandle], compute: Compute, loader: ModelLoader | None
    ) -> None:
        """Load the policies. With the learners' `loader`, frozen ones share base weights."""
        loader = loader if loader and compute.sharding == "none" else ModelLoader()
        self._copies: dict[str, LoadedPolicy] = {}
        self._samplers = {}

        @cache
        def frozen(weights: Weights) -> TransformersSampler:
            return TransformersSampler(loader.frozen(weights), compute.sampling_batch)

        for name, handle in handles.items():
            if handle.learner is None:
                self._samplers[name] = frozen(handle.weights)
                continue
            policy = handle.learner.policy
            if compute.sharding == "zero3":  # its forward pass needs all ranks, token by token
                source = loader if handle.lora else ModelLoader(compute.sharding)
                policy = self._copies[name] = source.trainable(handle.weights, handle.lora, seed=0)
                round_onto_device(policy.trainable().values())
                policy.model.to(device())
            self._samplers[name] = TransformersSampler(policy, compute.sampling_batch)

    def update(self, name: str, learner: Learner) -> None:
        if name in self._copies:
            for key, parameter in self._copies[name].trainable().items():
                parameter.data.copy_(learner.state.read(key))

    def sample(self, name: str, requests: Sequence[Request]) -> list[Completion]:
        return self._samplers[name].sample(requests)

    def rest(self) -> None:
        for sampler in self._samplers.values():
            sampler.rest()
        release_freed_memory()

    def close(self) -> None:
        self.rest()


class VllmHost:
    """Policies on one base share an engine, unless they tune all its weights. One is awake."""

    def __init__(
        self,
        handles: Mapping[str, PolicyHandle],
        compute: Compute,
        world: ProcessGroup,
        learning: bool,
    ) -> None:
        self.span = min(compute.vllm.tensor_parallel, world.local_size)
        self._world = world
        self._engines: dict[str, VllmEngine] = {}
        self._files: dict[str, Path] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix="cotrain-weights-")
        torch.cuda.empty_cache()
        world.wait()
        if world.local_rank % self.span == 0:
            self._start_engines(handles, compute, learning)
        world.wait()

    def _start_engines(
        self, handles: Mapping[str, PolicyHandle], compute: Compute, learning: bool
    ) -> None:
        first_gpu = self._world.local_rank
        groups: dict[Weights | str, dict[str, PolicyHandle]] = {}
        for name, handle in handles.items():
            key = name if handle.fully_tuned else replace(handle.weights, adapter=None)
            groups.setdefault(key, {})[name] = handle
        placement = Placement(
            gpus=range(first_gpu, first_gpu + self.span),
            memory_share=compute.vllm.memory_share if learning else SAMPLING_SHARE,
            sleeps=learning or len(groups) > 1,
            options=compute.vllm.options,
        )
        for group in groups.values():
            self.rest()
            self._engines |= dict.fromkeys(group, _start_engine(group, placement))

    def update(self, name: str, learner: Learner) -> None:
        world, policy = self._world, learner.policy
        writes = world.local_rank == 0  # for its node
        mine = Path(self._scratch.name, f"{name}-{learner.version}")
        dtype = torch.float32 if policy.has_adapter else working_dtype()
        weights = learner.state.whole_weights(writes, dtype)
        if writes:
            if name in self._files:
                shutil.rmtree(self._files[name])
            with naming_full_disk(mine):
                policy.write_weights(mine, weights)
            self._files[name] = mine
        del weights
        torch.cuda.empty_cache()
        folder = world.gather(mine)[world.rank - world.local_rank]
        if name in self._engines and policy.has_adapter:
            self._engines[name].load_adapter(name, folder)
        elif name in self._engines:
            self._engines[name].load_weights(folder)

    def sample(self, name: str, requests: Sequence[Request]) -> list[Completion]:
        return self._alone(name).sample(name, requests)

    def rest(self) -> None:
        for engine in self._engines.values():
            engine.sleep()

    def close(self) -> None:
        for engine in set(self._engines.values()):
            engine.close()
        self._scratch.cleanup()

    def _alone(self, name: str) -> VllmEngine:
        for engine in self._engines.values():
            if engine is not self._engines[name]:
                engine.sleep()
        return self._engines[name]


def _start_engine(handles: Mapping[str, PolicyHandle], placement: Placement) -> VllmEngine:
    """Start an engine. Policies that learn get their weights with their first update."""
    frozen = {
        name: Path(handle.weights.adapter)
        for name, handle in handles.items()
        if handle.weights.adapter and not handle.learner
    }
    ranks = [
        _largest_rank(handle)
        for name, handle in handles.items()
        if name in frozen or (handle.learner and handle.lora)
    ]
    first = next(iter(handles.values()))
    # vLLM compiles anew for each path, and a fully tuned policy's weights are replaced anyway.
    base = first.origin if first.fully_tuned and first.origin else first.weights
    renderers = {name: load_renderer(handle.weights) for name, handle in handles.items()}
    engine = VllmEngine(base, renderers, ranks, placement, first.fully_tuned)
    for name, folder in frozen.items():
        engine.load_adapter(name, folder)
    return engine


def _largest_rank(handle: PolicyHandle) -> int:
    if handle.weights.adapter is None:
        assert handle.lora
        return handle.lora.rank
    settings = adapter_settings(Path(handle.weights.adapter)) or {}
    return max([settings["r"], *(settings.get("rank_pattern") or {}).values()])
