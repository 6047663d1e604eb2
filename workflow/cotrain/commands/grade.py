"""`cotrain grade`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cotrain.data.columns import cell_text, find_column
from cotrain.data.files import read_table
from cotrain.data.table import ANSWER, Table
from cotrain.errors import UserError
from cotrain.grading import check_gold, gold_answer, grade

RESPONSE = ("response", "completion")


def grade_file(file: Path) -> Iterator[dict[str, Any]]:
    table = read_table(file, RESPONSE)
    responses = column_texts(table, RESPONSE)
    golds = column_texts(table, ("answer", *ANSWER))
    for index, gold in enumerate(golds):
        with table.blaming(index):
            check_gold(gold_answer(gold))
    for response, gold in zip(responses, golds, strict=True):
        result = grade(response, gold)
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
