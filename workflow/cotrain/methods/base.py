"""What a method has to say: its roles, how they play one problem, and who earns what."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from cotrain.config.base import Section
from cotrain.config.environment import Critic
from cotrain.config.training import Labels, Train
from cotrain.core.credit import Advantages
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.segments import Segment
from cotrain.core.turns import Completion, Turn
from cotrain.errors import UserError
from cotrain.tasks.formats import CLOSING

VOTER = "voter"  # the name, in the logs, of turns that were sampled only to vote

Anchor = Literal["start", "previous", "none"]


class Method(ABC):
    """The first line of a subclass's docstring is its entry in `cotrain methods`."""

    roles: ClassVar[tuple[str, ...]]
    own_voices: ClassVar[Mapping[str, Voice]] = {}  # of the roles that no task knows
    optional_roles: ClassVar[tuple[str, ...]] = ()
    evaluation_roles: ClassVar[tuple[str, ...]] = ()  # of `roles`, those that play in no round
    stepwise: ClassVar[bool] = False  # whether its evaluator has to judge each step
    separate_policies: ClassVar[bool] = False  # by default, one a role and named after it
    own_policies: ClassVar[tuple[str, ...]] = ()  # or else the roles for which that holds
    borrowed_policies: ClassVar[dict[str, str]] = {}  # roles that by default use another's
    label_sources: ClassVar[tuple[Labels, ...]] = ("gold",)  # the first is the default
    labellers: ClassVar[tuple[str, ...]] = ()  # roles that join it for `labels: judge`
    needs_answers: ClassVar[bool] = False  # short ones, so that programs will not do
    Options: ClassVar[type[Section]] = Section
    schedule_options: ClassVar[set[str]] = set()  # read by `schedule` alone, so in no cache key

    def __init__(self, task: Any, samples: int, options: Any) -> None:
        self.task = task
        self.samples = samples
        self.options = options
        self.labels = self.label_sources[0]
        self.votes = samples

    @classmethod
    def of(cls, task: Any, train: Train, options: Any) -> Self:
        method = cls(task, train.samples, options)
        method.labels = train.labels or method.labels
        method.votes = max(train.samples, train.votes or 0)
        method.check_labels()
        return method

    def check_labels(self) -> None:  # noqa: B027
        """Raise if an option contradicts the label source."""

    @classmethod
    def voices(cls, task: Any) -> dict[str, Voice]:
        """Of every role that plays, or that SFT may teach."""
        templates = task.prompts(cls.stepwise)
        return {r: Voice(text, task.openings[r], CLOSING[r]) for r, text in templates.items()}

    @classmethod
    def own_voices_in(cls, task: Any) -> dict[str, Voice]:
        return {r: replace(v, template=task.word(v.template)) for r, v in cls.own_voices.items()}

    @classmethod
    def possible_roles(cls) -> tuple[str, ...]:
        return (*cls.roles, *cls.labellers)

    @classmethod
    def has_own_policy(cls, role: str) -> bool:
        return cls.separate_policies or role in cls.own_policies

    def cast(self) -> tuple[str, ...]:
        """The roles that play with these options."""
        return self.roles

    def examined(self) -> tuple[str, ...]:
        """Those of them that also play in evaluation."""
        return self.cast()

    def schedule(self) -> dict[str, Any]:
        """Defaults for `warmup`, `cycle` and `count` under `train`."""
        return {}


class RoundMethod(Method):
    """A method that goes on learning after round 0. Each step calls these three in turn."""

    # Roles that never sample, but whose turns are dictated or echoed. Before credit, each such turn
    # gets its log-ratios against this anchor, and credit is then the gradient of the role's loss.
    objectives: ClassVar[Mapping[str, Anchor]] = {}
    trailing: ClassVar[Mapping[str, str]] = {}  # each is another role, as it began the round
    shares_tokens: ClassVar[bool] = False  # whether one policy reads another's token ids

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

    def check_data(self, counts: Mapping[str, int]) -> None:
        """Raise if the prepared problems lack what it needs."""
        if self.labels == "gold" and (lacking := counts.get("train_without_gold")):
            raise UserError(
                f"train.labels: {lacking} training problems have no answer; use vote or judge"
            )

    def check_run(self, rounds: int, steps: int) -> None:
        """Raise if an option rules out learning in a run of this length."""

    def idle_steps(self) -> int:
        """Return how many steps at the start teach no policy by design."""
        return 0

    def has_rewards(self) -> bool:
        """Return whether its own rewards can tell two turns apart, with these options."""
        return True

    def electorate(self, samples: int) -> int:
        """How many solutions it takes to label so many."""
        return max(samples, self.votes) if self.labels == "vote" else samples

    def is_right(self, problem: Problem, response: Completion) -> bool:
        """By the gold answer, to check a label. Nothing is learned from this."""
        raise NotImplementedError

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
        """Return all that one step leaves for the next, as JSON for the checkpoint.

        Without an override, the checkpoint holds the attributes that have changed.
        """
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take back what `state` returned, unless that was empty."""
        raise NotImplementedError
