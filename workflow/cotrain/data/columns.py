"""From a table's columns to problems."""

import json
import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, partial
from typing import Any

from cotrain.config.data import Columns
from cotrain.core import limits
from cotrain.core.problem import Problem
from cotrain.data.ids import question_id, with_ids_by_content
from cotrain.data.solutions import marks_answer, plain_solution, tidy_numbers, worked_equation
from cotrain.data.table import ANSWER, ID, QUESTION, SOLUTION, DoubtfulCell, Table, name_key
from cotrain.errors import UserError, suggest
from cotrain.grading import check_gold, gold_answer

logger = logging.getLogger(__name__)

EQUATION = "equation"
QUESTION_IN_PARTS = (("body", "question"), ("instruction", "input"))  # SVAMP's and Alpaca's
DECIMAL_COMMA = re.compile(r"[-−]?(0,\d+|\d[\d.\s]*,(?!\d{3}$)\d+)")  # but not 1,000
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
NO_ANSWERS_NEEDED = "arms with `train.labels: vote` or `judge` need none"
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Layout:
    """The table's own name for each column that is used."""

    question: list[str]
    answer: str | None
    solution: str | None
    id: str | None


def find_column(table: Table, names: Sequence[str]) -> str | None:
    """The column for the first of `names` that the table has, whatever its case and spacing."""
    for name in names:
        matches = [column for column in table.columns if name_key(column) == name_key(name)]
        if len(matches) > 1:
            raise UserError(f"{table.name}: the columns {matches} all mean '{name}'; keep one")
        if matches:
            return matches[0]
    return None


def cell_text(value: Any) -> str:
    """A cell as trimmed text with Unix line ends; a missing value is the empty string."""
    if isinstance(value, DoubtfulCell):
        raise UserError(value.doubt)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if type(value) is float:
        # A binary number has no spelling to preserve, so it gets the plainest one.
        return format(Decimal(repr(value)).normalize(), "f")
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return unix_lines(str(value)).strip()


def unix_lines(text: str) -> str:
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def one_text(value: Any, column: str) -> str:
    """A cell that must hold a single text or number, perhaps in a list or chat of its own."""
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    if isinstance(value, dict) and value.get("role") == "user":
        value = value.get("content")
    if isinstance(value, list | dict):
        raise UserError(f"'{column}' must hold one text or number, not {cell_text(value)[:60]}")
    text = cell_text(value)
    if len(text) > limits.TEXT_CHARACTERS:
        raise UserError(f"'{column}' {limits.TOO_LONG}")
    if not text.isascii() and LONE_SURROGATE.search(text):
        raise UserError(f"'{column}' holds half of a Unicode character; the text was cut badly")
    return text


def refuse_spreadsheet_error(answer: str) -> None:
    if SPREADSHEET_ERROR.fullmatch(answer):
        raise UserError(f"the answer '{answer}' is a spreadsheet's error; repair its formula")


def to_problems(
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
    layout = find_layout(table, columns)
    if need_answers and not (layout.answer or layout.solution):
        raise no_column(table, "answer")
    # Parsing LaTeX is slow, and large sets repeat their answers.
    check_answer = cache(partial(_check_answer, layout=layout, separator=table.separator))

    def read_row(row: dict[str, Any]) -> Problem:
        problem = _problem(row, layout)
        if need_answers or (check_answers and problem.answer):
            check_answer(problem.answer)
        return problem

    return read_rows(table, columns, read_row, drop_unusable)


def read_rows(
    table: Table,
    columns: Columns,
    read_row: Callable[[dict[str, Any]], Problem],
    drop_unusable: bool,
) -> list[Problem]:
    """With unique ids, and with the row's place in any error."""
    problems, defects = [], []
    questions: dict[str, str] = {}  # by id
    for index, row in table.read_out():
        try:
            problem = read_row(row)
        except UserError as error:
            defects.append(f"{table.place(index)}: {error}")
            if not drop_unusable:
                raise UserError(defects[0]) from None
            continue
        if columns.id and questions.setdefault(problem.id, problem.question) != problem.question:
            raise UserError(f"{table.place(index)}: another question has the id '{problem.id}'")
        problems.append(problem)
    if defects:
        _report_dropped(defects, len(table.rows))
    return with_ids_by_content(problems)


def named_columns(columns: Columns) -> list[str]:
    """Every column that the user's settings name."""
    others = (columns.answer, columns.solution, columns.passage, columns.id)
    return [*_question_parts(columns), *filter(None, others)]


def _question_parts(columns: Columns) -> list[str]:
    return [columns.question] if isinstance(columns.question, str) else columns.question or []


def unnamed(table: Table, columns: Columns) -> Table:
    """Without the columns that the user's settings have given a meaning."""
    named = {named_column(table, name) for name in named_columns(columns)}
    return replace(table, columns=[name for name in table.columns if name not in named])


def find_layout(
    table: Table,
    columns: Columns,
    answer_names: Sequence[str] = ANSWER,
    *,
    question_names: Sequence[str] = QUESTION,
    solution_names: Sequence[str] = (*SOLUTION, EQUATION),
    id_names: Sequence[str] = ID,
) -> Layout:
    free = unnamed(table, columns)
    parts = [named_column(table, name) for name in _question_parts(columns)]

    def column(override: str | None, usual: Sequence[str]) -> str | None:
        return named_column(table, override) if override else find_column(free, usual)

    return Layout(
        question=parts or _usual_question(free, question_names),
        answer=column(columns.answer, answer_names),
        solution=column(columns.solution, solution_names),
        id=column(columns.id, id_names),
    )


def named_column(table: Table, name: str) -> str:
    if column := name if name in table.columns else find_column(table, [name]):
        return column
    raise UserError(f"{table.name}: there is no column '{name}'; {suggest(name, table.columns)}")


def _usual_question(table: Table, usual: Sequence[str]) -> list[str]:
    column = find_column(table, usual)
    if column is None:
        raise no_column(table, "question")
    for names in QUESTION_IN_PARTS:
        parts = [part for name in names if (part := find_column(table, [name]))]
        if column in parts:
            return parts
    return [column]


def no_column(table: Table, role: str) -> UserError:
    found = ", ".join(repr(column[:40]) for column in table.columns)
    return UserError(
        f"{table.name}: no {role} column among {found}; "
        f"name one '{role}' in the header, or set `columns.{role}`"
        + (f"; {NO_ANSWERS_NEEDED}" if role == "answer" else "")
    )


def question_text(row: dict[str, Any], layout: Layout) -> str:
    question = " ".join(filter(None, (column_text(row, column) for column in layout.question)))
    if not question:
        raise UserError(f"the question in '{layout.question[-1]}' is empty")
    return question


def _problem(row: dict[str, Any], layout: Layout) -> Problem:
    question = question_text(row, layout)
    answer, solution = column_text(row, layout.answer), column_text(row, layout.solution)
    if layout.solution and name_key(layout.solution) == EQUATION:
        answer = tidy_numbers(answer)
        solution = worked_equation(solution, answer)
    working = ""  # that the answer's cell has besides
    if answer:
        marked, answer = answer, gold_answer(answer)
        if not solution and marks_answer(marked):
            working = plain_solution(marked)
    elif marks_answer(solution):
        answer = gold_answer(solution)
    solution = working if working.strip("$. ") not in ("", answer) else plain_solution(solution)
    return Problem(
        id=column_text(row, layout.id) or question_id(question),
        question=question,
        answer=answer or None,
        solution=solution or None,
    )


def column_text(row: dict[str, Any], column: str | None) -> str:
    return one_text(row[column], column) if column else ""


def _check_answer(answer: str | None, layout: Layout, separator: str | None) -> None:
    if answer is None and layout.answer:
        raise UserError(f"the answer in '{layout.answer}' is empty")
    if answer is None:
        raise UserError(
            f"there is no answer column, and '{layout.solution}' has no \\boxed{{}} or #### "
            f"answer; set `columns.answer`; {NO_ANSWERS_NEEDED}"
        )
    refuse_spreadsheet_error(answer)
    # Spreadsheets use semicolons where the comma is the decimal mark, which the grader's is not.
    if separator == ";" and DECIMAL_COMMA.fullmatch(answer):
        raise UserError(
            f"the answer '{answer}' could be one number or two; "
            "write a decimal point for one, or a space after the comma for two"
        )
    check_gold(answer)


def _report_dropped(defects: Sequence[str], rows: int) -> None:
    summary = f"{len(defects)} of {rows} rows that cannot be used; the first is {defects[0]}"
    if len(defects) > rows / 2:  # no longer a few flaws, but the wrong file or column
        raise UserError(f"too many to drop: {summary}")
    logger.warning("dropped %s", summary)
