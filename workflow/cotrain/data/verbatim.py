"""Rows for a user's own task, which alone knows what their answers mean."""

from typing import Any

from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.data.columns import column_text, find_layout, no_column, question_text, read_rows
from cotrain.data.ids import question_id
from cotrain.data.table import Table
from cotrain.errors import UserError


def to_verbatim(table: Table, columns: Columns, need_answers: bool) -> list[Problem]:
    layout = find_layout(table, columns)
    if need_answers and not layout.answer:
        raise no_column(table, "answer")

    def read_row(row: dict[str, Any]) -> Problem:
        question, answer = question_text(row, layout), column_text(row, layout.answer)
        if need_answers and not answer:
            raise UserError(f"the answer in '{layout.answer}' is empty")
        name = column_text(row, layout.id) or question_id(question)
        return Problem(name, question, answer or None, column_text(row, layout.solution) or None)

    return read_rows(table, columns, read_row, drop_unusable=False)
