"""What a method has to say: its roles, how they play one problem, and who earns what."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from cotrain.config.base import Section
from cotrain.core.credit import Advantages
from cotrain.core.play import Episode
from cotrain.core.turns import Turn
from cotrain.tasks import Task


class Method(ABC):
    """The first line of a subclass's docstring is its entry in `cotrain methods`."""

    roles: ClassVar[tuple[str, ...]]
    optional_roles: ClassVar[tuple[str, ...]] = ()
    Options: ClassVar[type[Section]] = Section

    def __init__(self, task: Task, samples: int, options: Any) -> None:
        self.task = task
        self.samples = samples
        self.options = options


class RoundMethod(Method):
    """A method that goes on learning after round 0."""

    @abstractmethod
    async def play(self, episode: Episode) -> None:
        """Ask the roles to speak, and put rewards and notes on their turns."""

    @abstractmethod
    def credit(self, turns: Sequence[Turn]) -> Advantages:
        """Per-token advantages for one step's turns. A turn left out is not trained on."""
