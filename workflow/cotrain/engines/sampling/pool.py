"""Sampling on all of a job's ranks, while its leader plays."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import torch

from cotrain.config.training import Compute
from cotrain.core.turns import Completion, Request, Sampler
from cotrain.engines.endpoint import EndpointSampler
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling.hosts import Host, PolicyHandle, TransformersHost, host_of
from cotrain.process_group import ALONE, ProcessGroup

T = TypeVar("T")


class SamplingPool:
    def __init__(
        self,
        handles: Mapping[str, PolicyHandle],
        host: Host,
        world: ProcessGroup,
        learning: bool,
        endpoints: Mapping[str, Sampler] = {},
    ) -> None:
        self._endpoints = endpoints  # which the leader asks by itself
        self._learning = learning
        self._players = handles
        self._host = host
        self._world = world
        self._versions: dict[str, int] = {}  # that the host has

    def lead(self, work: Callable[[Mapping[str, Sampler]], T]) -> T | None:
        """Run `work` on the leader, with a sampler a policy. The others serve it, and get None."""
        self._catch_up()
        result = None
        if self._world.leads:
            result = work({n: _Shared(n, self._order) for n in self._players} | {**self._endpoints})
            self._world.broadcast(None)
        else:
            while order := self._world.broadcast(None):
                self._sample(*order)
        if self._learning:
            self._host.rest()
            self._world.wait()  # a GPU is free only once the engine that spans it sleeps
        return result

    def drop_caches(self) -> None:
        """Free transformers' samplers' keys and values. An engine's are allocated once."""
        if isinstance(self._host, TransformersHost):
            self._host.rest()

    def _catch_up(self) -> None:
        torch.cuda.empty_cache()
        for name, handle in self._players.items():
            if handle.learner and self._versions.get(name) != handle.learner.version:
                self._host.update(name, handle.learner)
                self._versions[name] = handle.learner.version

    def _order(self, name: str, requests: Sequence[Request]) -> list[Completion]:
        return self._sample(*self._world.broadcast((name, requests)))

    def _sample(self, name: str, requests: Sequence[Request]) -> list[Completion]:
        """Give each engine a run of neighbouring requests, which keeps equal prompts together."""
        engine, helps = divmod(self._world.rank, self._host.span)
        engines = self._world.size // self._host.span
        start, stop = (len(requests) * number // engines for number in (engine, engine + 1))
        mine = [] if helps or start == stop else self._host.sample(name, requests[start:stop])
        completions = [completion for share in self._world.gather(mine) for completion in share]
        learner = self._players[name].learner
        lacking = [
            index
            for index, completion in enumerate(completions)
            if requests[index].entropies and completion.token_ids and not completion.entropies
        ]
        if learner and lacking:  # vLLM reports none
            found = learner.entropies([completions[index] for index in lacking])
            for index, entropies in zip(lacking, found, strict=True):
                completions[index] = replace(completions[index], entropies=entropies)
        return completions


@dataclass(frozen=True)
class _Shared:
    name: str
    order: Callable[[str, Sequence[Request]], list[Completion]]

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        return self.order(self.name, requests)


@contextmanager
def sampling_pool(
    handles: Mapping[str, PolicyHandle],
    compute: Compute,
    world: ProcessGroup = ALONE,
    loader: ModelLoader | None = None,
    silent: Collection[str] = (),
) -> Iterator[SamplingPool]:
    """Open a pool. `silent` policies never sample, but the host leaves their learners room."""
    learning = any(handle.learner for handle in handles.values())
    handles = {name: handle for name, handle in handles.items() if name not in silent}
    endpoints = {
        name: EndpointSampler(handle.weights.base, remote)
        for name, handle in handles.items()
        if (remote := handle.weights.remote)
    }
    handles = {name: handle for name, handle in handles.items() if name not in endpoints}
    with closing(host_of(handles, compute, world, loader, learning)) as host:
        yield SamplingPool(handles, host, world, learning, endpoints)
