"""Questions with one final answer, which may be the letter of a choice."""

from cotrain import grading
from cotrain.core.grade import Grade
from cotrain.core.problem import Problem
from cotrain.data.columns import to_problems
from cotrain.data.multiple_choice import has_choices, to_multiple_choice
from cotrain.data.table import Table
from cotrain.grading.choices import grade_choice
from cotrain.tasks.base import ReadOptions
from cotrain.tasks.text_task import TextTask


class MathTask(TextTask):
    offers: tuple[str, ...] = (*TextTask.offers, "preference pairs")

    @staticmethod
    def problems(table: Table, options: ReadOptions) -> list[Problem]:
        columns, need_answers = options.columns, options.need_answers
        if has_choices(table, columns):
            return to_multiple_choice(table, columns, need_answers)
        return to_problems(table, columns, need_answers, options.check_answers)

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        # The last number of a response that was cut off is not its answer.
        if problem.choices:
            return grade_choice(response, None, problem.choices, prose=not truncated).answer
        return grading.final_answer(response, prose=not truncated)

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        if problem.answer is None:
            answer = self.answer(problem, response, truncated)
            return Grade("no_answer" if answer is None else "ungraded", answer)
        if problem.choices:
            return grade_choice(response, problem.answer, problem.choices, prose=not truncated)
        return grading.grade(
            response, problem.answer, prose=not truncated, question=problem.question
        )
