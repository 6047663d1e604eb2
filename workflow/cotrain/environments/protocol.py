"""What a text environment has to offer. A user's own may return plain tuples."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

Split = Literal["train", "validation", "test"]


class Variation(NamedTuple):
    name: str
    split: Split
    seen: bool = True  # whether training holds tasks of its kind


class Start(NamedTuple):
    goal: str
    observation: str


class Outcome(NamedTuple):
    observation: str
    score: float  # of the episode so far, from 0 to 1, which is success
    done: bool
    valid: bool = True  # whether the environment could make sense of the action


class Subtask(NamedTuple):
    name: str
    actions: tuple[str, ...]


class Environment(Protocol):
    """Plays one episode at a time. Equal actions in a variation must have equal effects."""

    def variations(self) -> Sequence[Variation]: ...

    def reset(self, variation: str) -> Start: ...

    def step(self, action: str) -> Outcome: ...

    def solve(self, variation: str) -> Sequence[Subtask]:
        """Return the expert's actions from the start, or none if it has no way. A reset follows."""
        ...

    def distractions(self) -> Sequence[str]:
        """Return actions that could be taken now, for perturbed trajectories."""
        ...

    def close(self) -> None: ...


def split_at_milestones(
    actions: Sequence[str], name_of: Callable[[str], str | None]
) -> list[Subtask]:
    """Split actions where `name_of` names a subtask. What trails is named by its end."""
    subtasks, start = [], 0
    for end, action in enumerate(actions, 1):
        if name := name_of(action) or (action if end == len(actions) else None):
            subtasks.append(Subtask(name, tuple(actions[start:end])))
            start = end
    return subtasks
