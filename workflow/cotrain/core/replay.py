"""A bounded memory of earlier turns, which any role may write to and any may learn from."""

import random
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from cotrain.core.problem import Problem
from cotrain.core.turns import Completion, Turn


@dataclass(frozen=True)
class Memory:
    problem: Problem
    turn: Turn
    step: int


class Replay:
    """The oldest turn makes room for a new one."""

    def __init__(self, capacity: int) -> None:
        self._memories: deque[Memory] = deque(maxlen=capacity)

    def add(self, problem: Problem, turn: Turn, step: int, version: int) -> None:
        """Keep a turn's text alone: a stale turn is there to be read, and is never trained on."""
        kept = replace(
            turn,
            id=f"{turn.id}@{step}",
            completion=Completion(turn.text, turn.completion.finish),
            parent=None,
            rewards={},
            step_rewards=[],
            labelled=None,
            grade=None,
            notes={name: float(value) for name, value in turn.notes.items()},
            replayed_version=version,
        )
        self._memories.append(Memory(problem, kept, step))

    def draw(
        self, role: str, count: int, chance: random.Random, besides: Collection[str] = ()
    ) -> dict[str, Memory]:
        """Draw up to `count` turns, each of another problem, and none of those in `besides`."""
        drawn: dict[str, Memory] = {}
        for memory in chance.sample(list(self._memories), len(self._memories)):
            if len(drawn) == count:
                break
            if memory.turn.role == role and memory.problem.id not in besides:
                drawn.setdefault(memory.problem.id, memory)
        return drawn

    def state(self) -> list[Any]:
        return TypeAdapter(list[Memory]).dump_python(list(self._memories), mode="json")

    def restore(self, state: list[Any]) -> None:
        self._memories.clear()
        self._memories.extend(TypeAdapter(list[Memory]).validate_python(state))
