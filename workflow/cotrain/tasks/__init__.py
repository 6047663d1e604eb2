"""A task grades responses, and knows how its roles are prompted and what they should write."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from pydantic import Field

from cotrain.config.base import Section
from cotrain.config.data import ARITHMETIC, FACTS, GENERATED, HOUSE, Arithmetic, Facts
from cotrain.config.study import Study
from cotrain.core.problem import Problem
from cotrain.errors import UserError
from cotrain.grading import Grade
from cotrain.tasks.agents import AgentTask, HouseTask
from cotrain.tasks.arithmetic import ArithmeticTask
from cotrain.tasks.facts import FactsTask
from cotrain.tasks.math import MathTask
from cotrain.tasks.qa import QaTask
from cotrain.tasks.steps import Review, Span


class Task(Protocol):
    """One that a generator solves in a single turn. The other kinds search, or act."""

    has_exact_steps: bool

    def prompts(self, stepwise: bool = False) -> dict[str, str]:
        """Each role's default template. A `stepwise` evaluator gives a verdict on each step."""
        ...

    def show(self, response: str) -> dict[str, str]:
        """What fills the evaluator's prompt."""
        ...

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        """The one checker that training and evaluation both use."""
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

    @classmethod
    def of(cls, study: Study) -> "TaskSpec":
        source = study.data.source
        if (source == ARITHMETIC or study.data.is_environment) and study.retrieval:
            raise UserError(f"retrieval: {source} has nothing to search for")
        if study.data.is_environment:
            words = study.environment and study.environment.observation_words
            name = HOUSE if source == HOUSE else "environment"
            return cls(name=name, settings={"observation_words": words})
        if study.environment:
            raise UserError(f"environment: data.source is {source}, which is no environment")
        if source in GENERATED:
            return cls(name=source, settings=getattr(study.data, source).model_dump())
        return cls(name="qa" if study.retrieval else "math")

    @property
    def searches(self) -> bool:
        return isinstance(self.build(), QaTask)

    @property
    def acts(self) -> bool:
        return isinstance(self.build(), AgentTask)

    def build(self) -> AnyTask:
        return TASKS[self.name](self.settings)

    def single_turn(self) -> Task:
        """For the stages that only a generator and an evaluator have."""
        task = self.build()
        assert not isinstance(task, QaTask | AgentTask)
        return task
