"""A user's task: the little that they write, and the whole task that is made of it."""

from abc import ABC, abstractmethod

import numpy as np

from cotrain.core.problem import Problem
from cotrain.core.turns import Completion
from cotrain.errors import UserError
from cotrain.grading import Grade
from cotrain.tasks.formats import GENERATOR, last_block
from cotrain.tasks.math import MathTask


class Task(ABC):
    prompt: str = MathTask().prompts()[GENERATOR]

    @abstractmethod
    def is_right(self, problem: Problem, answer: str) -> bool:
        """Grades in training and in evaluation alike."""


class OwnTask(MathTask):
    has_one_right_answer = False

    def __init__(self, rules: Task) -> None:
        self._rules = rules

    def prompts(self, stepwise: bool = False) -> dict[str, str]:
        return super().prompts(stepwise) | {GENERATOR: self._rules.prompt}

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        return last_block(response, "answer")

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        """An exception stops the job, since a broken grader would quietly spoil the rewards."""
        answer = self.answer(problem, response)
        if answer is None or not problem.has_gold:
            return Grade("no_answer" if answer is None else "ungraded", answer)
        right = self._rules.is_right(problem, answer)
        if not isinstance(right, bool | np.bool_):
            raise UserError(f"data.task: `is_right` must return True or False, not {right!r:.60}")
        return Grade("right" if right else "wrong", answer)

    def means(self, problem: Problem, response: Completion, answer: str | None) -> bool:
        """Only equal texts agree: `is_right` may know the truth from the question alone."""
        return False

    def demonstration(self, problem: Problem) -> str | None:
        target = super().demonstration(problem)
        if target and not self.grade(problem, target).correct:
            raise UserError(
                f"sft: data.task marks wrong the answer to teach, {problem.answer!r:.60}"
            )
        return target
