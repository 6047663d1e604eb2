"""From a table's columns to questions whose gold answers are plain text."""

from dataclasses import replace
from typing import Any

from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.data.cells import (
    answers_in,
    column_text,
    distinct_texts,
    parse_cell,
    refuse_spreadsheet_error,
)
from cotrain.data.columns import find_layout, no_column, read_rows
from cotrain.data.ids import question_id
from cotrain.data.support import METADATA, SUPPORT, read_support
from cotrain.data.table import ANSWER, MAY_SKIP_IF_UNCLEAN, Row, Table, find_column, name_key
from cotrain.errors import UserError
from cotrain.tasks.search import search_r1

GOLDEN = "golden_answers"
ANSWERS = (GOLDEN, "answers", "possible_answers", *ANSWER)  # a list says more than one answer
ALIASES = ("aliases", "answer_aliases")
SUBSET = ("data_source", "subset")


def is_search_set(table: Table) -> bool:
    """Return whether it has the layout of FlashRAG or Search-R1."""
    return bool(find_column(table, [GOLDEN])) or search_r1.is_search_r1(table)


def has_several_answers(table: Table, columns: Columns) -> bool:
    """Return whether it has aliases, answer objects or lists of texts. `[1, 2]` is an interval."""
    column = find_layout(table, columns, ANSWERS).answer
    cells = (parse_cell(row[column]) for row in table.rows if column)
    return bool(find_column(table, ALIASES)) or any(map(_holds_several, cells))


def _holds_several(cell: Any) -> bool:
    items = cell if isinstance(cell, list) else [cell]
    return any(map(answers_in, items)) or (len(items) > 1 and {*map(type, items)} == {str})


def gold_answers(row: Row, cell: Any, column: str, aliases: str | None) -> tuple[str, ...]:
    """Return the texts in `cell`, and then those in the row's column of aliases."""
    further = distinct_texts(row[aliases], aliases) if aliases else ()
    return tuple(dict.fromkeys(distinct_texts(cell, column) + further))


def to_questions(
    table: Table, columns: Columns, need_answers: bool, check_answers: bool = False
) -> list[Problem]:
    """Return one problem a row, in order. Answers are checked as in `to_problems`."""
    layout, is_search_r1 = find_layout(table, columns, ANSWERS), search_r1.is_search_r1(table)
    aliases, subsets = find_column(table, ALIASES), find_column(table, SUBSET)
    reads_target = is_search_r1 and not columns.answer
    column = search_r1.TARGET if reads_target else layout.answer or ""
    if need_answers and not column:
        raise no_column(table, "answer")

    def read_row(row: Row) -> Problem:
        question = _question(row, layout.question, is_search_r1)
        cell = search_r1.target(row) if reads_target else row.get(column)
        answers = gold_answers(row, cell, column, aliases)
        if need_answers and not answers:
            raise UserError(f"the answer in '{column}' is empty")
        if (need_answers or check_answers) and answers and isinstance(cell, str):
            refuse_spreadsheet_error(answers[0])
        name, subset = column_text(row, layout.id), column_text(row, subsets)
        if name and subset and is_search_r1:  # each of its sources counts from 0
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

    if is_search_r1 and table.may_skip:
        table = replace(table, may_skip=MAY_SKIP_IF_UNCLEAN)
    understood = (*ALIASES, *SUBSET, METADATA, *SUPPORT, search_r1.PROMPT, search_r1.REWARD)
    return read_rows(table, columns, layout, read_row, understood)


def _question(row: Row, columns: list[str], is_search_r1: bool) -> str:
    parts = (
        search_r1.question_in(row[column])
        if name_key(column) == search_r1.PROMPT
        else column_text(row, column)
        for column in columns
    )
    question = " ".join(filter(None, parts))
    if not question and is_search_r1:  # merged sources need not all have the column
        question = search_r1.question_in(row.get(search_r1.PROMPT))
    if not question:
        raise UserError(f"the question in '{columns[-1]}' is empty")
    return question if question.endswith(("?", "？")) else f"{question}?"
