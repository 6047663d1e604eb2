"""Rows for a user's own task, which alone knows what their answers mean."""

from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.data.cells import column_text
from cotrain.data.columns import find_layout, no_column, read_rows
from cotrain.data.table import Row, Table
from cotrain.errors import UserError


def to_verbatim(table: Table, columns: Columns, need_answers: bool) -> list[Problem]:
    layout = find_layout(table, columns)
    if need_answers and not layout.answer:
        raise no_column(table, "answer")

    def read_row(row: Row) -> Problem:
        question, answer = layout.question_in(row), column_text(row, layout.answer)
        if need_answers and not answer:
            raise UserError(f"the answer in '{layout.answer}' is empty")
        solution = column_text(row, layout.solution) or None
        return layout.problem(row, question, answer=answer or None, solution=solution)

    return read_rows(table, columns, read_row)
