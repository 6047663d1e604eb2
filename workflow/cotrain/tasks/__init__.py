"""A task grades responses, and knows how its roles are prompted and what they should write."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from pydantic import Field

from cotrain.config.base import Section
from cotrain.config.data import ARITHMETIC, Arithmetic, Data
from cotrain.core.problem import Problem
from cotrain.grading import Grade
from cotrain.tasks.arithmetic import ArithmeticTask
from cotrain.tasks.math import MathTask


class Task(Protocol):
    def prompts(self) -> dict[str, str]:
        """Each role's default template."""
        ...

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        """The one checker that training and evaluation both use."""
        ...

    def demonstration(self, problem: Problem) -> str | None:
        """The generator's SFT target, if the problem has a worked solution."""
        ...

    def critique(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        """The evaluator's SFT target, where no teacher writes one."""
        ...


TASKS: dict[str, Callable[[Mapping[str, Any]], Task]] = {
    "math": lambda settings: MathTask(),
    ARITHMETIC: lambda settings: ArithmeticTask(Arithmetic(**settings)),
}


class TaskSpec(Section):
    """A task in a form that can be hashed and handed to a job."""

    name: str
    settings: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def of(cls, data: Data) -> "TaskSpec":
        if data.source == ARITHMETIC:
            return cls(name=ARITHMETIC, settings=data.arithmetic.model_dump())
        return cls(name="math")

    def build(self) -> Task:
        return TASKS[self.name](self.settings)
