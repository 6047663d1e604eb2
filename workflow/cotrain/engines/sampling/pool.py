"""Sampling on all of a job's ranks, while its leader plays."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

import torch

from cotrain.config.training import Compute
from cotrain.core.team import ALONE, Team
from cotrain.core.turns import Completion, Request, Sampler
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling.hosts import Host, Player, host_of

T = TypeVar("T")


class SamplingPool:
    def __init__(
        self, players: Mapping[str, Player], host: Host, team: Team, learning: bool
    ) -> None:
        self._learning = learning
        self._players = players
        self._host = host
        self._team = team
        self._versions: dict[str, int] = {}  # that the host has

    def lead(self, work: Callable[[Mapping[str, Sampler]], T]) -> T | None:
        """The leader runs `work`, given a sampler a policy. The others serve it, and get None."""
        self._catch_up()
        result = None
        if self._team.leads:
            result = work({name: _Shared(name, self._order) for name in self._players})
            self._team.broadcast(None)
        else:
            while order := self._team.broadcast(None):
                self._sample(*order)
        if self._learning:
            self._host.rest()
            self._team.wait()  # a GPU is free only once the engine that spans it sleeps
        return result

    def _catch_up(self) -> None:
        torch.cuda.empty_cache()
        for name, player in self._players.items():
            if player.learner and self._versions.get(name) != player.learner.version:
                self._host.update(name, player.learner)
                self._versions[name] = player.learner.version

    def _order(self, name: str, requests: Sequence[Request]) -> list[Completion]:
        return self._sample(*self._team.broadcast((name, requests)))

    def _sample(self, name: str, requests: Sequence[Request]) -> list[Completion]:
        """Each engine takes a run of neighbouring requests, which keeps equal prompts together."""
        engine, helps = divmod(self._team.rank, self._host.span)
        engines = self._team.size // self._host.span
        start, stop = (len(requests) * number // engines for number in (engine, engine + 1))
        mine = [] if helps or start == stop else self._host.sample(name, requests[start:stop])
        completions = [completion for share in self._team.gather(mine) for completion in share]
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
    players: Mapping[str, Player],
    compute: Compute,
    team: Team = ALONE,
    loader: ModelLoader | None = None,
    silent: Collection[str] = (),
) -> Iterator[SamplingPool]:
    """`silent` players never sample, but the host has to leave room for their learners."""
    learning = any(player.learner for player in players.values())
    players = {name: player for name, player in players.items() if name not in silent}
    with closing(host_of(players, compute, team, loader, learning)) as host:
        yield SamplingPool(players, host, team, learning)
