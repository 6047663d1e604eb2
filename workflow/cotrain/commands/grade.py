"""`cotrain grade`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.data.cells import cell_text
from cotrain.data.choice_cells import find_choices
from cotrain.data.files import read_table
from cotrain.data.multiple_choice import to_multiple_choice
from cotrain.data.table import ANSWER, QUESTION, Table, find_column
from cotrain.errors import UserError
from cotrain.grading import check_gold
from cotrain.tasks.answers.math import MathTask

RESPONSE = ("response", "completion")
_FLAGS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0", ""), False)


def grade_file(file: Path, encoding: str | None = None) -> Iterator[dict[str, Any]]:
    """Grade each row as a study would, by its question, choices and truncation if it has them."""
    table = read_table(file, RESPONSE, encoding=encoding)
    responses = column_texts(table, RESPONSE)
    for attempt in zip(_problems(table), responses, _truncated(table), strict=True):
        result = MathTask().grade(*attempt)
        yield {"correct": result.correct, "status": result.status, "final_answer": result.answer}


def column_texts(table: Table, names: tuple[str, ...]) -> list[str]:
    column = find_column(table, names)
    if column is None:
        found = ", ".join(table.columns)
        raise UserError(f"{table.name}: there is no '{names[0]}' column, only {found}")
    texts = []
    for index, row in enumerate(table.rows):
        with table.blaming(index):
            texts.append(cell_text(row[column]))
    return texts


def _problems(table: Table) -> list[Problem]:
    problems = _with_choices(table)
    if len(problems) < len(table.rows):
        golds = column_texts(table, ("answer", *ANSWER))
        for index, question in enumerate(_optional_texts(table, QUESTION)):
            if index not in problems:
                with table.blaming(index):
                    check_gold(golds[index])
                problems[index] = Problem(str(index), question, golds[index])
    return [problems[index] for index in range(len(table.rows))]


def _with_choices(table: Table) -> dict[int, Problem]:
    """Read the rows that have choices, by index. Their questions play no part in the grade."""
    if (choices := find_choices(table)) is None:
        return {}
    rows = {
        index: row | {"question": str(index)}
        for index, row in enumerate(table.rows)
        if cell_text(row[choices.names[0]]) not in ("", "[]")
    }
    quiz = replace(
        table,
        columns=list(dict.fromkeys([*table.columns, "question"])),
        rows=list(rows.values()),
        numbers=[table.numbers[index] if table.numbers else index + 1 for index in rows],
    )
    columns = Columns(question="question", answer=find_column(table, ["answer"]))
    problems = to_multiple_choice(quiz, columns, need_answers=True)
    return dict(zip(rows, problems, strict=True))


def _truncated(table: Table) -> list[bool]:
    texts = _optional_texts(table, ("truncated",))
    for index, text in enumerate(texts):
        if text.lower() not in _FLAGS:
            raise UserError(
                f"{table.place(index)}: 'truncated' must be true or false, not {text!r}"
            )
    return [_FLAGS[text.lower()] for text in texts]


def _optional_texts(table: Table, names: tuple[str, ...]) -> list[str]:
    return column_texts(table, names) if find_column(table, names) else [""] * len(table.rows)
