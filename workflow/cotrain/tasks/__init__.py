"""A task grades responses, and knows how its roles are prompted and what they should write."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from pydantic import Field

from cotrain.config.base import Section
from cotrain.config.data import ARITHMETIC, FACTS, HOUSE, READING, Arithmetic, Facts
from cotrain.config.sandbox import Sandbox
from cotrain.core.problem import Problem
from cotrain.core.turns import Completion
from cotrain.core.user_code import UserCode
from cotrain.grading import Grade
from cotrain.tasks.agents import AgentTask, HouseTask
from cotrain.tasks.arithmetic import ArithmeticTask
from cotrain.tasks.code import CodeTask
from cotrain.tasks.facts import FactsTask
from cotrain.tasks.math import Attempt, MathTask
from cotrain.tasks.own import OwnTask
from cotrain.tasks.qa import QaTask
from cotrain.tasks.reading import ReadingTask
from cotrain.tasks.steps import Review, Span


class Task(Protocol):
    """One that a generator solves in a single turn. The other kinds search, or act."""

    has_exact_steps: bool
    has_answers: bool  # short ones, which can be compared, voted on, and shown as a reference
    has_one_right_answer: bool
    openings: Mapping[str, str]  # by role, the default start of a response

    def check_ready(self) -> None:
        """Raise if it cannot grade on this machine."""
        ...

    def word(self, template: str) -> str:
        """A method's own prompt, as this task's models should see it."""
        ...

    def prompts(self, stepwise: bool = False) -> dict[str, str]:
        """Each role's default template. A `stepwise` evaluator gives a verdict on each step."""
        ...

    def show(self, response: str) -> dict[str, str]:
        """What fills the evaluator's prompt."""
        ...

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        """What a response gives as its result, right or wrong."""
        ...

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        """The one checker that training and evaluation both use."""
        ...

    def grade_all(self, attempts: Sequence[Attempt]) -> list[Grade]: ...

    def scores(self, problem: Problem, answer: str | None) -> dict[str, float]:
        """Return the task's own metrics of one answer, by name, besides whether it is right."""
        ...

    def means(self, problem: Problem, response: Completion, answer: str | None) -> bool:
        """Whether it gives this answer in other words."""
        ...

    def parties(self, problem: Problem, responses: Sequence[Completion]) -> list[list[int]]:
        """The places of responses with equal answers, the most common answer first."""
        ...

    def team_prompts(self) -> tuple[str, str]:
        """For the first of several agents that answer at once, and for the others."""
        ...

    def combine(self, problem: Problem, responses: Sequence[Completion]) -> Completion:
        """Those agents' joint response."""
        ...

    def feedback(self, response: str, grade: Grade) -> str:
        """What one of them hears before it tries again."""
        ...

    def demonstration(self, problem: Problem) -> str | None:
        """The generator's SFT target, if the problem has a worked solution."""
        ...

    def critique(
        self, problem: Problem, response: str, truncated: bool = False, stepwise: bool = False
    ) -> str | None:
        """The evaluator's SFT target, where no teacher writes one."""
        ...

    def steps(self, response: str) -> list[Span]: ...

    def review(self, critique: str) -> Review: ...

    def exact_steps(self, problem: Problem, response: str) -> list[bool]:
        """Whether each step is right, for a task that `has_exact_steps`."""
        ...


AnyTask = Task | QaTask | AgentTask
TASKS: dict[str, Callable[[Mapping[str, Any]], AnyTask]] = {
    "math": lambda settings: MathTask(),
    "code": lambda settings: CodeTask(Sandbox(**settings)),
    "own": lambda settings: OwnTask(UserCode(**settings).load()()),
    READING: lambda settings: ReadingTask(),
    "qa": lambda settings: QaTask(),
    ARITHMETIC: lambda settings: ArithmeticTask(Arithmetic(**settings)),
    FACTS: lambda settings: FactsTask(Facts(**settings)),
    "environment": lambda settings: AgentTask(**settings),
    HOUSE: lambda settings: HouseTask(**settings),
}


class TaskSpec(Section):
    """A task in a form that can be hashed and handed to a job."""

    name: str
    settings: dict[str, Any] = Field(default_factory=dict)

    @property
    def searches(self) -> bool:
        return isinstance(self.build(), QaTask)

    @property
    def acts(self) -> bool:
        return isinstance(self.build(), AgentTask)

    def keyed(self) -> "TaskSpec":
        """Return it without `sandbox.unsafe`, which only permits a job and changes no result."""
        settings = {name: value for name, value in self.settings.items() if name != "unsafe"}
        return TaskSpec(name=self.name, settings=settings)

    def check_ready(self) -> None:
        if not (self.searches or self.acts):
            self.single_turn().check_ready()

    def build(self) -> AnyTask:
        return TASKS[self.name](self.settings)

    def single_turn(self) -> Task:
        """For the stages that only a generator and an evaluator have."""
        task = self.build()
        assert not isinstance(task, QaTask | AgentTask)
        return task
