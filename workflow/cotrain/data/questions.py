"""From a table's columns to questions whose gold answers are plain text."""

from contextlib import suppress
from typing import Any

from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.data import search_r1
from cotrain.data.columns import (
    column_text,
    find_column,
    find_layout,
    no_column,
    one_text,
    read_rows,
    refuse_spreadsheet_error,
)
from cotrain.data.ids import question_id
from cotrain.data.list_cells import distinct_texts, parse_list
from cotrain.data.support import read_support
from cotrain.data.table import ANSWER, Table, name_key
from cotrain.errors import UserError

GOLDEN = "golden_answers"
ANSWERS = (GOLDEN, "answers", "possible_answers", *ANSWER)  # a list says more than one answer
ALIASES = ("aliases", "answer_aliases")
SUBSET = ("data_source", "subset")


def is_search_set(table: Table) -> bool:
    """Whether it has the layout of FlashRAG or Search-R1."""
    return bool(find_column(table, [GOLDEN])) or search_r1.is_search_r1(table)


def has_several_answers(table: Table, columns: Columns) -> bool:
    """Lists of texts, that is: `[1, 2]` is an interval."""
    if find_column(table, ALIASES):
        return True
    with suppress(UserError):  # a fault in the columns is for the reader to report
        if column := find_layout(table, columns, ANSWERS).answer:
            return any(_is_list_of_texts(row[column]) for row in table.rows)
    return False


def to_questions(
    table: Table,
    columns: Columns,
    *,
    need_answers: bool,
    check_answers: bool = False,
    drop_unusable: bool = False,
) -> list[Problem]:
    """One problem a row, in order. A row that cannot be used is an error, unless it is dropped.

    Answers that are needed are always checked; with `check_answers`, so is any that is given.
    """
    reader = _RowReader(table, columns, need_answers, check_answers or need_answers)
    # Search-R1's files are published ones, which users cannot repair.
    return read_rows(table, columns, reader.problem, drop_unusable or reader.is_search_r1)


def _is_list_of_texts(cell: Any) -> bool:
    items = parse_list(cell) if isinstance(cell, str) and cell.startswith("[") else cell
    return isinstance(items, list) and len(items) > 1 and all(isinstance(i, str) for i in items)


class _RowReader:
    def __init__(self, table: Table, columns: Columns, need_answers: bool, check: bool) -> None:
        self.is_search_r1 = search_r1.is_search_r1(table)
        self._layout = find_layout(table, columns, ANSWERS)
        self._aliases = find_column(table, ALIASES)
        self._subset = find_column(table, SUBSET)
        self._reads_target = self.is_search_r1 and not columns.answer
        self._need_answers, self._check = need_answers, check
        if need_answers and not (self._layout.answer or self._reads_target):
            raise no_column(table, "answer")

    def problem(self, row: dict[str, Any]) -> Problem:
        question, answers = self._question(row), self._answers(row)
        name, subset = column_text(row, self._layout.id), column_text(row, self._subset)
        if name and subset and self.is_search_r1:  # each of its sources counts from 0
            name = f"{subset}/{name}"
        ids, titles = read_support(row)
        return Problem(
            id=name or question_id(question),
            question=question,
            answer=answers[0] if answers else None,
            aliases=answers[1:],
            subset=subset or None,
            supporting_ids=ids,
            supporting_titles=titles,
        )

    def _question(self, row: dict[str, Any]) -> str:
        parts = (
            search_r1.question_in(row[column])
            if name_key(column) == search_r1.PROMPT
            else one_text(row[column], column)
            for column in self._layout.question
        )
        question = " ".join(filter(None, parts))
        if not question and self.is_search_r1:  # merged sources need not all have the column
            question = search_r1.question_in(row.get(search_r1.PROMPT))
        if not question:
            raise UserError(f"the question in '{self._layout.question[-1]}' is empty")
        return question if question.endswith(("?", "？")) else f"{question}?"

    def _answers(self, row: dict[str, Any]) -> tuple[str, ...]:
        column = search_r1.TARGET if self._reads_target else self._layout.answer or ""
        cell = search_r1.target(row) if self._reads_target else row.get(column)
        answers = distinct_texts(cell, column)
        if self._aliases:
            answers += distinct_texts(row[self._aliases], self._aliases)
        if self._need_answers and not answers:
            raise UserError(f"the answer in '{column}' is empty")
        if self._check and answers and isinstance(cell, str):
            refuse_spreadsheet_error(answers[0])
        return tuple(dict.fromkeys(answers))
