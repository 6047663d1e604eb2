"""An expert's episode, and worse ones made from it. Every action is really played.

In a perturbed episode, a stray action comes before one action in five. In a failed one, some
subtasks lose the action before their last. A subtask is achieved if it ends with the expert's
observation, in any word order, and at least its score. An episode is given up after one that is
not. Episodes are labelled by their outcome, so a harmless slip counts as perturbed.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from cotrain.config.environment import Trajectories
from cotrain.core.segments import Move, Segment, View
from cotrain.environments.protocol import Outcome, Subtask
from cotrain.environments.session import Session

STRAY_RATE = 0.2

T = TypeVar("T")
Script = list[str | None]  # a subtask's actions, where None stands for any distraction


@dataclass
class _Stint:
    """A subtask as it was played."""

    name: str
    moves: list[Move] = field(default_factory=list)  # rewarded with the change in score
    ending: Outcome | None = None
    achieved: bool = True


@dataclass
class Collector:
    """Of one variation."""

    session: Session
    variation: str
    settings: Trajectories
    chance: random.Random
    counts: Counter[str] = field(default_factory=Counter)
    _path: Sequence[Subtask] = ()
    _expert: Sequence[_Stint] = ()

    async def collect(self) -> list[Segment]:
        self._path = await self.session.solve(self.variation)
        faithful = {place: Script(subtask.actions) for place, subtask in enumerate(self._path)}
        expert = await self._play(faithful)
        if not self.session.won:
            self.counts["dropped_expert_failed"] += 1
            return []
        self._path, self._expert = self._path[: len(expert)], expert
        segments = self._segments(expert, "expert")
        changes = [self._perturbed] * self.settings.perturbed + [self._slips] * self.settings.failed
        for change in changes:
            stints = await self._play(change())
            if not stints:
                self.counts["dropped_unplayable"] += 1
            else:
                segments += self._segments(stints, "perturbed" if self.session.won else "failed")
        return segments

    def _perturbed(self) -> dict[int, Script]:
        lengths = enumerate(len(subtask.actions) for subtask in self._path)
        strays = self._some([(place, i) for place, n in lengths for i in range(n)], STRAY_RATE)
        return {
            place: [
                step
                for index, action in enumerate(subtask.actions)
                for step in ([None, action] if (place, index) in strays else [action])
            ]
            for place, subtask in enumerate(self._path)
        }

    def _slips(self) -> dict[int, Script]:
        """Make the executor skip a subtask's last preparation, or replace its only action."""
        scripts = {place: Script(subtask.actions) for place, subtask in enumerate(self._path)}
        for place in self._some(list(scripts), self.settings.slip_rate):
            if self.chance.random() < self.settings.planner_slips:
                del scripts[place]
            elif len(scripts[place]) > 1:
                del scripts[place][-2]
            else:
                scripts[place] = [None]
        return scripts

    def _some(self, items: Sequence[T], rate: float) -> list[T]:
        chosen = [item for item in items if self.chance.random() < rate]
        return chosen or [self.chance.choice(items)]

    async def _play(self, scripts: dict[int, Script]) -> list[_Stint]:
        """Play up to the first subtask that fails, after which a script makes no sense."""
        session, stints = self.session, []
        await session.reset(self.variation)
        for place, script in scripts.items():
            stint = _Stint(self._path[place].name)
            for planned in script:
                if not session.over and (action := planned or await self._distraction()):
                    view = View(session.latest.observation)
                    stint.moves.append(Move(view, action, await session.step(action)))
            if not stint.moves:
                break
            stints.append(stint)
            stint.ending = session.latest
            if not session.won and self._expert and (wanted := self._expert[place].ending):
                stint.achieved = _as_good(stint.ending, wanted)
            if not stint.achieved:
                break
        return stints

    async def _distraction(self) -> str | None:
        options = await self.session.distractions()
        return self.chance.choice(options) if options else None

    def _segments(self, stints: Sequence[_Stint], source: str) -> list[Segment]:
        self.counts[f"{source}_episodes"] += 1
        goal, actions = self.session.goal, tuple(move for s in stints for move in s.moves)
        return [
            Segment("high", goal, tuple(_plan(stints)), source=source),
            *(Segment("low", stint.name, _execution(stint), source=source) for stint in stints),
            Segment("flat", goal, actions, source=source),
        ]


def _plan(stints: Sequence[_Stint]) -> Iterator[Move]:
    done: tuple[str, ...] = ()
    for stint in stints:
        view = View(stint.moves[0].view.observation, done)
        yield Move(view, stint.name, sum(move.reward for move in stint.moves))
        done = tuple(move.text for move in stint.moves)


def _execution(stint: _Stint) -> tuple[Move, ...]:
    *earlier, last = (replace(move, reward=0) for move in stint.moves)
    return (*earlier, replace(last, reward=float(stint.achieved), hands_back=True))


def _as_good(ending: Outcome, experts: Outcome) -> bool:
    """Compare two outcomes. The words may come in any order, as a room's contents do."""
    same_words = sorted(ending.observation.split()) == sorted(experts.observation.split())
    return same_words and ending.score >= experts.score
