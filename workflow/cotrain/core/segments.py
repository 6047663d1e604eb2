"""Stored experience, as one role saw it. It holds no prompt, so any wording can be trained on."""

from dataclasses import dataclass
from typing import Literal

# A planner's episode of subtasks, an executor's subtask, or a flat agent's episode of actions.
Level = Literal["high", "low", "flat"]


@dataclass(frozen=True)
class View:
    observation: str
    actions: tuple[str, ...] = ()  # for a planner: what was done since it last spoke


@dataclass(frozen=True)
class Move:
    view: View
    text: str  # an action, or a subtask
    reward: float = 0
    hands_back: bool = False  # for an executor: it calls the subtask finished


@dataclass(frozen=True)
class Segment:
    level: Level
    goal: str
    moves: tuple[Move, ...]
    sequel: View | None = None  # what came next, if it was cut off and did not end
    source: str = "expert"  # or "perturbed", "failed", "online" or "file"
