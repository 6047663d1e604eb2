"""Solutions in steps whose first error is known, in the layout of ProcessBench."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cotrain.data.catalogue import CATALOGUE, catalogue_name, check_kind, names_of
from cotrain.data.columns import cell_text, find_column, one_text
from cotrain.data.downloads import fetch
from cotrain.data.files import read_table
from cotrain.data.ids import question_id, unique_ids
from cotrain.data.list_cells import parse_list
from cotrain.data.table import ID, QUESTION, Table
from cotrain.errors import UserError, suggest

STEPS = "steps"
LABEL = "label"
NO_ERROR = -1
INTEGER = re.compile(r"([-+]?\d{1,18})(?:[.,]00?)?")  # pandas and spreadsheets may write 2.0


@dataclass(frozen=True)
class LabelledSolution:
    id: str
    question: str
    steps: tuple[str, ...]
    first_error: int | None  # 0-based; None if every step is right (label -1)


def read_labelled(source: str, downloads: Path) -> list[LabelledSolution]:
    """From a file or a catalogue name, in an order that depends only on the rows' content."""
    solutions = [solution for table in _tables(source, downloads) for solution in _solutions(table)]
    # The published files are sorted by label, and users take the first so many rows.
    solutions.sort(key=lambda s: (_content_id(s.question, s.steps), str(s.first_error), s.id))
    ids = unique_ids([solution.id for solution in solutions])
    return [replace(solution, id=name) for solution, name in zip(solutions, ids, strict=True)]


def _tables(source: str, downloads: Path) -> list[Table]:
    if name := catalogue_name(source):
        check_kind(name, "labelled_steps")
        return [read_table(fetch(name, split, downloads)) for split in CATALOGUE[name].files]
    path = Path(source).expanduser()
    if not path.suffix and not path.exists():
        raise UserError(
            f"{source}: not a file or a catalogue name; "
            f"{suggest(source.lower(), names_of('labelled_steps'))}"
        )
    return [read_table(path, (STEPS, LABEL))]


def _solutions(table: Table) -> list[LabelledSolution]:
    question_column, steps_column, label_column = (
        _required_column(table, names) for names in (QUESTION, [STEPS], [LABEL])
    )
    id_column = find_column(table, ID)
    solutions = []
    for index, row in enumerate(table.rows):
        with table.blaming(index):
            question = one_text(row[question_column], question_column)
            if not question:
                raise UserError(f"the question in '{question_column}' is empty")
            steps = _steps(row[steps_column], steps_column)
            first_error = _first_error(row[label_column], len(steps))
            name = one_text(row[id_column], id_column) if id_column else ""
        name = name or _content_id(question, steps)
        solutions.append(LabelledSolution(name, question, steps, first_error))
    return solutions


def _required_column(table: Table, names: Sequence[str]) -> str:
    if column := find_column(table, names):
        return column
    found = ", ".join(repr(column[:40]) for column in table.columns)
    raise UserError(
        f"{table.name}: no {names[0]} column among {found}; "
        f"labelled solutions need 'problem' or 'question', '{STEPS}' and '{LABEL}'"
    )


def _steps(cell: Any, column: str) -> tuple[str, ...]:
    items = cell if isinstance(cell, list) else parse_list(cell_text(cell) or "[]")
    if items is None:
        raise UserError(
            f'\'{column}\' must hold a list such as ["First step.", "Second step."], with '
            f"backslashes doubled, not {cell_text(cell)[:60]!r}"
        )
    # A blank step keeps its place, since the label counts it.
    steps = tuple(one_text(item, f"{column}[{index}]") for index, item in enumerate(items))
    if not any(steps):
        raise UserError(f"there are no steps in '{column}'")
    return steps


def _first_error(cell: Any, steps: int) -> int | None:
    text = cell_text(cell)
    meaning = f"give the first wrong step, counted from 0, or {NO_ERROR} if all are right"
    integer = INTEGER.fullmatch(re.sub("[−–]", "-", text))
    if not integer:
        defect = f"{text[:40]!r} is not an integer" if text else "is empty"
        raise UserError(f"the label {defect}; {meaning}")
    label = int(integer[1])
    if not NO_ERROR <= label < steps:
        raise UserError(
            f"the label {label} is out of range, as the last step is {steps - 1}; {meaning}"
        )
    return None if label == NO_ERROR else label


def _content_id(question: str, steps: Sequence[str]) -> str:
    """One question often has several solutions, so the steps count too."""
    return question_id(json.dumps([question, *steps]))
