"""The short-answer task, which a user's own extends."""

from abc import abstractmethod

import numpy as np

from cotrain.core.grade import Grade
from cotrain.core.problem import Problem
from cotrain.core.tags import last_block
from cotrain.core.turns import Completion
from cotrain.data.cells import column_text
from cotrain.data.columns import find_layout, no_column, read_rows
from cotrain.data.table import Row, Table
from cotrain.errors import UserError
from cotrain.tasks.base import FileLayout, ReadOptions
from cotrain.tasks.text_task import TextTask


class Task(TextTask):
    """A subclass gives its `prompt`, and says in `is_right` which answers are right."""

    layout: FileLayout = "verbatim"
    has_one_right_answer = False

    @abstractmethod
    def is_right(self, problem: Problem, answer: str) -> bool: ...

    @staticmethod
    def problems(table: Table, options: ReadOptions) -> list[Problem]:
        """Keep the answers as they are written, since `is_right` alone knows what they mean."""
        layout = find_layout(table, options.columns)
        if options.need_answers and not layout.answer:
            raise no_column(table, "answer")

        def read_row(row: Row) -> Problem:
            question, answer = layout.question_in(row), column_text(row, layout.answer)
            if options.need_answers and not answer:
                raise UserError(f"the answer in '{layout.answer}' is empty")
            solution = column_text(row, layout.solution) or None
            return layout.problem(row, question, answer=answer or None, solution=solution)

        return read_rows(table, options.columns, layout, read_row)

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        return last_block(response, "answer")

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        """Let an exception stop the job, since a broken grader would quietly spoil the rewards."""
        answer = self.answer(problem, response, truncated)
        if answer is None or not problem.has_gold:
            return Grade("no_answer" if answer is None else "ungraded", answer)
        right = self.is_right(problem, answer)
        if not isinstance(right, bool | np.bool_):
            raise UserError(f"data.task: `is_right` must return True or False, not {right!r:.60}")
        return Grade("right" if right else "wrong", answer)

    def means(self, problem: Problem, response: Completion, answer: str | None) -> bool:
        """Let only equal texts agree: `is_right` may know the truth from the question alone."""
        return False

    def demonstration(self, problem: Problem) -> str | None:
        target = super().demonstration(problem)
        if target and not self.grade(problem, target).correct:
            raise UserError(
                f"sft: data.task marks wrong the answer to teach, {problem.answer!r:.60}"
            )
        return target


def reserved_names(kind: type[Task]) -> set[str]:
    """Return the names that a user's task takes from cotrain, which would call the wrong ones."""
    own = {name for base in kind.mro() if base not in Task.mro() for name in vars(base)}
    used = {name for base in Task.mro()[:-2] for name in vars(base) if not name.startswith("__")}
    return (own | vars(kind()).keys()) & used - {"prompt", "is_right", "_abc_impl"}
