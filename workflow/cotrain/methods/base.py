"""What a method has to say: its roles, how they play one problem, and who earns what."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from cotrain.config.base import Section
from cotrain.config.environment import Critic
from cotrain.core.credit import Advantages
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.segments import Segment
from cotrain.core.turns import Turn
from cotrain.tasks.formats import CLOSING, OPENING


class Method(ABC):
    """The first line of a subclass's docstring is its entry in `cotrain methods`."""

    roles: ClassVar[tuple[str, ...]]
    optional_roles: ClassVar[tuple[str, ...]] = ()
    evaluation_roles: ClassVar[tuple[str, ...]] = ()  # of `roles`, those that play in no round
    stepwise: ClassVar[bool] = False  # whether its evaluator has to judge each step
    separate_policies: ClassVar[bool] = False  # by default, one a role and named after it
    borrowed_policies: ClassVar[dict[str, str]] = {}  # roles that by default use another's
    Options: ClassVar[type[Section]] = Section
    schedule_options: ClassVar[set[str]] = set()  # read by `schedule` alone, so in no cache key

    def __init__(self, task: Any, samples: int, options: Any) -> None:
        self.task = task
        self.samples = samples
        self.options = options

    @classmethod
    def voices(cls, task: Any) -> dict[str, Voice]:
        """Of every role that plays, or that SFT may teach."""
        templates = task.prompts(cls.stepwise)
        return {role: Voice(text, OPENING[role], CLOSING[role]) for role, text in templates.items()}

    def cast(self) -> tuple[str, ...]:
        """The roles that play with these options."""
        return self.roles

    def schedule(self) -> dict[str, Any]:
        """Defaults for `warmup`, `cycle` and `count` under `train`."""
        return {}


class RoundMethod(Method):
    """A method that goes on learning after round 0. Each step calls these three in turn."""

    @classmethod
    def options_in_round(cls, options: Mapping[str, Any], number: int) -> dict[str, Any]:
        """Without those that only later rounds read, so that these redo no earlier one."""
        return dict(options)

    def learners(self) -> tuple[str, ...]:
        """The roles that earn credit. A policy that plays none of them is frozen."""
        return self.cast()

    def generates(self) -> bool:
        """Whether it samples at all, or only reads stored turns."""
        return True

    def critics(self) -> dict[str, Critic]:
        """By role. Between play and credit, each notes `q` and `v` on that role's transitions."""
        return {}

    def stock(self, segments: Sequence[Segment]) -> None:
        """Take the study's stored experience, before the first step."""
        raise NotImplementedError

    def agenda(self, problems: Sequence[Problem], step: Step) -> Sequence[Problem]:
        """The distinct problems to play, given the step's share of the training set."""
        return problems

    @abstractmethod
    async def play(self, episode: Episode, step: Step) -> None:
        """Ask the roles to speak, and put rewards and notes on their turns."""

    @abstractmethod
    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        """Per-token advantages for one step's turns. A turn left out is not trained on."""

    def state(self) -> dict[str, Any]:
        """All that one step leaves for the next, as JSON for the checkpoint."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        assert not state
