"""Text without a gold answer or tags, which rewards, a judge or preference pairs teach."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cotrain.config.data import OPEN
from cotrain.core.grade import Grade
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.tags import EVALUATOR, GENERATOR
from cotrain.data.cells import exact_text
from cotrain.data.chats import before_question, messages_in
from cotrain.data.columns import Layout, find_layout, read_rows
from cotrain.data.sft_files import COMPLETION, MESSAGES, PROMPT
from cotrain.data.table import QUESTION, Row, Table
from cotrain.errors import UserError
from cotrain.evaluation.scores import Metric
from cotrain.tasks.answers.metrics import Graded, describe
from cotrain.tasks.base import FileLayout, ReadOptions
from cotrain.tasks.text_task import TextTask

_JUDGE = (
    "Decide whether the response does what the request asks, and does it well. Put your analysis "
    "inside <evaluate> </evaluate>, then one word, correct or wrong, inside <verify> </verify>.\n\n"
    "Request: {question}\n\nResponse: {response}\n\n"
)


class OpenTask(TextTask):
    offers = ("solutions", "worked solutions", "preference pairs")
    layout: FileLayout = OPEN
    usual_roles = (GENERATOR,)

    @staticmethod
    def problems(table: Table, options: ReadOptions) -> list[Problem]:
        """Keep plain prompts as they are written. A `completion` is what SFT teaches."""
        columns = options.columns
        if columns.answer:
            raise UserError(
                f"{table.name}: open-ended text has no answers; remove `columns.answer`"
            )
        names: dict[str, Any] = {
            "question_names": (PROMPT, *QUESTION, MESSAGES),
            "solution_names": (COMPLETION,),
        }
        layout = find_layout(table, columns, (), **names)

        def read_row(row: Row) -> Problem:
            row, solution = _without_reply(row, layout)
            chat, question = layout.chat_in(row)
            if chat is None and len(layout.question) == 1:
                question = exact_text(row[layout.question[0]], layout.question[0])
            return layout.problem(row, question, solution=solution or None)

        return read_rows(table, columns, layout, read_row)

    def prompts(self, stepwise: bool = False) -> dict[str, str]:
        judge = super().prompts(stepwise)[EVALUATOR] if stepwise else _JUDGE
        return {GENERATOR: "{question}", EVALUATOR: judge}

    def voices(self, roles: Collection[str], stepwise: bool = False) -> dict[str, Voice]:
        voices = super().voices(roles, stepwise)
        return voices | {GENERATOR: replace(voices[GENERATOR], opening="", stop="")}

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        return response.strip() or None

    def grade(self, problem: Problem, response: str, truncated: bool = False) -> Grade:
        answer = self.answer(problem, response)
        return Grade("ungraded" if answer else "no_answer", answer)

    def demonstration(self, problem: Problem) -> str | None:
        return problem.solution or problem.chosen

    def metrics(self, rows: Sequence[Row], problems: Mapping[str, Problem]) -> Iterable[Metric]:
        return describe([Graded.of(row, problems) for row in rows])


def _without_reply(row: Row, layout: Layout) -> tuple[Row, str]:
    """Return the row with a prompt that ends before the response, and that response."""
    if layout.solution:
        said = messages_in(row[layout.solution], layout.solution)
        if said and [speaker for speaker, _ in said] != ["assistant"]:
            raise UserError(f"'{layout.solution}' must hold one message, the assistant's")
        return row, said[0][1] if said else exact_text(row[layout.solution], layout.solution)
    chat = messages_in(row[MESSAGES], MESSAGES) if layout.question == [MESSAGES] else None
    if not chat or chat[-1][0] != "assistant":
        return row, ""
    before_question(chat[:-1], MESSAGES)
    asked = [{"role": speaker, "content": text} for speaker, text in chat[:-1]]
    return row | {MESSAGES: asked}, chat[-1][1]
