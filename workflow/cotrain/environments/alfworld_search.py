"""An ALFWorld expert that has to find things, as an agent must."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cotrain.environments.alfworld_engine import Engine
from cotrain.environments.protocol import Subtask

_DEED = re.compile(r"(take|use|put|move|heat|cool|clean) (\w+) \d+(?: (\S+) (\w+ \d+))?")


@dataclass
class Searcher:
    """Does what the planner's path does, but with the first fitting object that it comes upon.

    It knows which kinds of place can hold a kind of object, and remembers what it has seen. Where
    objects are, it learns from observations alone, so that an agent can imitate it.
    """

    engine: Engine
    subtasks: list[Subtask] = field(default_factory=list)
    won: bool = False
    _sights: dict[str, str] = field(default_factory=dict)  # by place, the latest observation

    def follow(self, plan: Sequence[str]) -> list[Subtask]:
        """Return its subtasks, or none if they do not win."""
        deeds = [match for action in plan if (match := _DEED.fullmatch(action))]
        # An object that needs no treatment and already lies at the target is not one to fetch.
        only_moves = all(deed[1] in ("take", "put", "move") for deed in deeds)
        target = deeds[-1][4] if deeds and only_moves else None
        held = ""
        for deed in sorted(deeds, key=lambda deed: deed[1] == "use"):  # a lamp needs the object
            verb, kind, joint, place = deed.groups()
            if verb in ("take", "use"):
                if not (found := self._find(kind, besides=target)):
                    return []
                thing, place = found
                if verb == "take":
                    held = thing
                    self._do(f"take {kind} from {place}", place, f"take {held} from {place}")
                    self._sights[place] = re.sub(rf"\b{held}\b", "", self._sights[place])
                else:
                    self._do(f"use {kind} at {place}", place, f"use {thing}")
            else:
                action = f"{verb} {held} {joint} {place}"
                self._do(action, place, action)
        return self.subtasks if self.won else []

    def _find(self, kind: str, besides: str | None) -> tuple[str, str] | None:
        """Return an object of this kind and its place, after looking in places until it shows."""
        unvisited = (p for p in self._places_for(kind) if p != besides and p not in self._sights)
        while True:
            for place, sight in self._sights.items():
                if place != besides and (thing := re.search(rf"\b{kind} \d+", sight)):
                    return thing[0], place
            if (place := next(unvisited, "")) == "":
                return None
            actions = self._go(place)
            if f"open {place}" in self.engine.commands():
                actions.append(self._step(f"open {place}", place))
            elif place not in self._sights.get(place, ""):  # arriving shows one place of a spot
                actions.append(self._step(f"examine {place}", place))
            self.subtasks.append(Subtask(f"look for {kind} at {place}", tuple(actions)))

    def _places_for(self, kind: str) -> list[str]:
        """Return the room's places, with the fitting kinds first, and of those the rarer ones."""
        going = (c.removeprefix("go to ") for c in self.engine.commands() if c.startswith("go to"))
        places = [place.split() for place in going]
        kinds, fitting = [name for name, _ in places], self.engine.holders_of(kind)
        places.sort(key=lambda p: (p[0] not in fitting, kinds.count(p[0]), p[0], int(p[1])))
        return [" ".join(place) for place in places]

    def _do(self, name: str, place: str, action: str) -> None:
        actions = self._go(place)
        if action not in (commands := self.engine.commands()) and f"open {place}" in commands:
            actions.append(self._step(f"open {place}", place))
        self.won = self.engine.step(action)[1]
        self.subtasks.append(Subtask(name, (*actions, action)))

    def _go(self, place: str) -> list[str]:
        """Go to a place, unless the agent already stands at its spot."""
        action = f"go to {place}"
        return [self._step(action, place)] if action in self.engine.commands() else []

    def _step(self, action: str, place: str) -> str:
        self._sights[place] = self.engine.step(action)[0]
        return action
