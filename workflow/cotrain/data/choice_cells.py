"""Where a table keeps the choices of its questions, and how they are written."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase as LETTERS
from typing import Any

from cotrain.data.cells import cell_text, column_text, one_text, parse_cell
from cotrain.data.table import ANSWER, Row, Table, find_column, name_key
from cotrain.errors import UserError

LISTS = ("choices", "options", "answer_choices")
NUMBERS = tuple(map(str, range(27)))
# The prefixes and endings of names, where each choice has a column.
SERIES: tuple[tuple[str, Sequence[str]], ...] = (
    *((prefix, LETTERS) for prefix in ("option", "choice", "")),
    *((prefix, NUMBERS[first:]) for prefix in ("option", "choice") for first in (0, 1)),
)
WRONG = re.compile(r"(?:incorrectanswer|wronganswer|distractor)\d+")  # GPQA's and SciQ's
OWN_LETTER = re.compile(r"\(?([A-Za-z])(?: ?\)|[.:]\s)\s*(\S.*)", re.DOTALL)
# What JSON makes of \frac, \beta and \times.
LOST_BACKSLASH = re.compile(r"[\b\f][a-z]|\t(?:imes|ext|heta|an\b)")


@dataclass(frozen=True)
class Choices:
    texts: tuple[str, ...]
    labels: tuple[str, ...] = ()  # the file's own, which need not be letters


@dataclass(frozen=True)
class ChoiceColumns:
    names: list[str]
    read: Callable[[Row], Choices]
    first_is_right: bool = False


def find_choices(table: Table) -> ChoiceColumns | None:
    """Find the columns of choices, if the table holds multiple-choice questions."""
    for name in LISTS:
        column = find_column(table, [name])
        if column and any(cell_text(row[column]) not in ("", "[]") for row in table.rows):
            return ChoiceColumns([column], partial(_listed, column=column))
    if wrong := [column for column in table.columns if WRONG.fullmatch(name_key(column))]:
        right = find_column(table, ("correct_answer", *ANSWER))
        if right is None:
            raise UserError(f"{table.name}: there is '{wrong[0]}', but no 'Correct Answer' column")
        read = partial(_side_by_side, columns=[right, *wrong], first_is_right=True)
        return ChoiceColumns([right, *wrong], read, first_is_right=True)
    if columns := _column_for_each(table):
        return ChoiceColumns(columns, partial(_side_by_side, columns=columns))
    return None


def shuffled(choices: Choices, stem: str) -> Choices:
    """Shuffle choices into an order that says nothing of which one is right."""

    def rank(text: str) -> bytes:
        return hashlib.sha256(f"{stem}\n{text}".encode()).digest()

    return Choices(tuple(sorted(choices.texts, key=rank)))


def _column_for_each(table: Table) -> list[str]:
    for prefix, endings in SERIES:
        found = [find_column(table, [prefix + ending]) for ending in endings]
        count = found.index(None) if None in found else len(found)
        columns = list(filter(None, found[:count]))
        if count < 2 or (not prefix and _are_variables(table, columns)):
            continue
        if later := next(filter(None, found[count : count + 2]), None):
            raise UserError(
                f"{table.name}: a column of choices is missing between '{columns[-1]}' and "
                f"'{later}'"
            )
        return columns
    return []


def _are_variables(table: Table, columns: list[str]) -> bool:
    """Return whether columns a, b and c hold a question's numbers, as in some maths sets."""
    if len(columns) > 3 or columns[0].isupper():
        return False
    answer = find_column(table, ANSWER)
    given = {cell_text(row[answer]).upper() for row in table.rows} if answer else set()
    cells = (cell_text(row[column]) for row in table.rows for column in columns)
    return not given & set("ABC") and not any(re.search(r"[^\W\d]{2}", cell) for cell in cells)


def _side_by_side(row: Row, columns: Sequence[str], first_is_right: bool = False) -> Choices:
    texts = [column_text(row, column) for column in columns]
    if first_is_right and not texts[0]:
        raise UserError(f"'{columns[0]}' is empty, so the right choice is missing")
    return _checked(list(filter(None, texts)) if first_is_right else texts, (), columns[0])


def _listed(row: Row, column: str) -> Choices:
    cell = parse_cell(row[column])
    texts: list[Any] = []
    labels: list[Any] = []
    if isinstance(cell, dict) and isinstance(cell.get("text"), list):
        texts, labels = cell["text"], list(cell.get("label") or ())
    elif isinstance(cell, dict) and all(len(str(key)) == 1 for key in cell):
        labels = sorted(cell, key=str)
        texts = [cell[label] for label in labels]
    elif isinstance(cell, list) and all(isinstance(i, dict) and "text" in i for i in cell):
        texts, labels = [item["text"] for item in cell], [item.get("label") for item in cell]
    elif isinstance(cell, list):
        texts = cell
    elif cell_text(cell):
        raise UserError(
            f'\'{column}\' must hold a list such as ["one", "two"], not '
            f"{cell_text(row[column])[:60]!r}; if these are no choices, rename the column"
        )
    if any(isinstance(text, str) and LOST_BACKSLASH.search(text) for text in texts):
        raise UserError(f"'{column}' has LaTeX with single backslashes; in a list, double them")
    names = [one_text(label, column).upper() for label in labels]
    if any(names) and not len(texts) == len(names) == len(set(names)):
        raise UserError(f"'{column}' must have one label of its own for each text, not {names}")
    return _checked([one_text(text, column) for text in texts], names if any(names) else (), column)


def _checked(texts: list[str], labels: Sequence[str], column: str) -> Choices:
    while texts and not texts[-1]:  # a question with fewer choices than the others
        texts.pop()
    if not 2 <= len(texts) <= len(LETTERS):
        raise UserError(f"a question needs 2 to 26 choices, but has {len(texts)} (see '{column}')")
    if "" in texts:
        raise UserError(f"choice {LETTERS[texts.index('')]} is empty, but a later one is not")
    return Choices(_without_letters(texts), tuple(labels[: len(texts)]))


def _without_letters(texts: list[str]) -> tuple[str, ...]:
    """Turn `A) 21`, `B) 22` into `21`, `22`, since the question gives them letters again."""
    found = [match for text in texts if (match := OWN_LETTER.fullmatch(text))]
    in_order = "".join(match[1].upper() for match in found) == LETTERS[: len(texts)]
    return tuple(match[2] for match in found) if in_order else tuple(texts)
