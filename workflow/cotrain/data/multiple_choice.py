"""From a table's columns to questions that list their choices, and have a letter for an answer."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.data.choice_cells import LISTS, ChoiceColumns, Choices, Row, find_choices, shuffled
from cotrain.data.choice_keys import Key, Reading
from cotrain.data.columns import (
    column_text,
    find_column,
    find_layout,
    no_column,
    question_text,
    read_rows,
    unnamed,
)
from cotrain.data.ids import question_id
from cotrain.data.solutions import plain_solution
from cotrain.data.table import ANSWER, QUESTION, Table, name_key
from cotrain.errors import UserError

logger = logging.getLogger(__name__)

STEM = "question_stem"
KEYS = ("answer_key", "answer_letter")
INDICES = ("answer_index", "answer_idx")
ANSWERS = (*KEYS, *ANSWER, "correct_option", "correct_choice", "correct")
CHOICE_HEADER = (STEM, *KEYS, *LISTS)


def has_choices(table: Table, columns: Columns) -> bool:
    return _choice_columns(_flattened(table), columns) is not None


def to_multiple_choice(table: Table, columns: Columns, *, need_answers: bool) -> list[Problem]:
    """One problem a row, in order. A row that cannot be used is an error."""
    table = _flattened(table)
    reader = _RowReader(table, columns, need_answers)
    return read_rows(table, columns, reader.problem, drop_unusable=False)


def _choice_columns(table: Table, columns: Columns) -> ChoiceColumns | None:
    # A column that is named as the answer can still be one of GPQA's choices.
    return find_choices(unnamed(table, columns.model_copy(update={"answer": None})))


def _flattened(table: Table) -> Table:
    """The authors' own files of ARC and its relatives keep stem and choices in one object."""
    cells = [row.get("question") for row in table.rows]
    if not any(isinstance(cell, dict) and "stem" in cell for cell in cells):
        return table
    parts = (cell if isinstance(cell, dict) else {"stem": cell} for cell in cells)
    rows = [
        row | {"question": part.get("stem"), "choices": part.get("choices", row.get("choices"))}
        for row, part in zip(table.rows, parts, strict=True)
    ]
    return replace(table, columns=list(rows[0]), rows=rows)


class _RowReader:
    def __init__(self, table: Table, columns: Columns, need_answers: bool) -> None:
        choices = _choice_columns(table, columns)
        if choices is None:
            raise UserError(f"{table.name}: there are no choices")
        self._table, self._choices, self._need_answers = table, choices, need_answers
        self._layout = find_layout(table, columns, ANSWERS, question_names=(*QUESTION, STEM))
        index = None if columns.answer else find_column(table, INDICES)
        names = () if choices.first_is_right else (self._layout.answer, index)
        self._keys = [self._key(name) for name in names if name]
        if need_answers and not (self._keys or choices.first_is_right):
            raise no_column(table, "answer")

    def problem(self, row: Row) -> Problem:
        stem, choices = question_text(row, self._layout), self._choices.read(row)
        if self._choices.first_is_right:
            right, choices = choices.texts[0], shuffled(choices, stem)
            position: int | None = choices.texts.index(right)
        else:
            position = self._position(row, choices)
        lines = [text.replace("\n", " ") for text in choices.texts]
        if position is not None and lines.count(lines[position]) > 1:
            raise UserError(f"the right choice, '{lines[position][:60]}', is listed twice")
        listing = "".join(f"\n{LETTERS[at]}. {line}" for at, line in enumerate(lines))
        question = stem.removesuffix(listing) + listing  # `cotrain data` prints both
        return Problem(
            id=column_text(row, self._layout.id) or question_id(question),
            question=question,
            answer=None if position is None else LETTERS[position],
            solution=plain_solution(column_text(row, self._layout.solution)) or None,
            choices=choices.texts,
        )

    def _position(self, row: Row, choices: Choices) -> int | None:
        found = {
            key.column: key.position(answer, choices)
            for key in self._keys
            if (answer := column_text(row, key.column))
        }
        if len(set(found.values())) > 1:
            claims = (f"'{column}' means {LETTERS[at]}" for column, at in found.items())
            raise UserError(", but ".join(claims))
        if not found and self._need_answers:
            raise UserError(f"the answer in '{self._keys[0].column}' is empty")
        return next(iter(found.values()), None)

    def _key(self, column: str) -> Key:
        key, name = Key(column, self._answered(column)), name_key(column)
        if name in map(name_key, (*KEYS, *INDICES)):
            key.prefer(Reading.LABEL)
        if name in map(name_key, INDICES):
            key.prefer(Reading.FROM_0)
            key.prefer(Reading.FROM_1)
        elif self._is_mmlu(column):
            if key.readings == {Reading.FROM_0, Reading.FROM_1}:
                logger.warning("%s: its answers are counted from 0, as in MMLU", self._table.name)
            key.prefer(Reading.FROM_0, over=[Reading.FROM_1])
        return key

    def _is_mmlu(self, answer: str) -> bool:
        """In CSV, where people type numbers from 1, it takes MMLU's `subject` column as well."""
        if (self._choices.names, answer) != (["choices"], "answer"):
            return False
        return "subject" in self._table.columns or not self._table.all_text

    def _answered(self, column: str) -> Iterator[tuple[str, Choices]]:
        for row in self._table.rows:
            with suppress(UserError):  # reported with its place when the row is read
                if answer := column_text(row, column):
                    yield answer, self._choices.read(row)
