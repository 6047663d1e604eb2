"""From a table's columns to questions that list their choices, and have a letter for an answer."""

from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.data.cells import column_text
from cotrain.data.choice_cells import LISTS, ChoiceColumns, Choices, find_choices, shuffled
from cotrain.data.choice_keys import Key, Reading
from cotrain.data.columns import find_layout, no_column, read_rows, solution_text, unnamed
from cotrain.data.solutions import plain_solution
from cotrain.data.table import ANSWER, QUESTION, Row, Table, find_column, name_key
from cotrain.errors import UserError

STEM = "question_stem"
KEYS = ("answer_key", "answer_letter")
INDICES = ("answer_index", "answer_idx")
ANSWERS = (*KEYS, *ANSWER, "correct_option", "correct_choice", "correct")
CHOICE_HEADER = (STEM, *KEYS, *LISTS)


def has_choices(table: Table, columns: Columns) -> bool:
    return _choice_columns(_flattened(table), columns) is not None


def to_multiple_choice(table: Table, columns: Columns, need_answers: bool) -> list[Problem]:
    """Return one problem a row, in order."""
    table = _flattened(table)
    found = _choice_columns(table, columns)
    if found is None:
        raise UserError(f"{table.name}: there are no choices")
    stems = (*QUESTION, STEM)
    layout = find_layout(table, columns, ANSWERS, question_names=stems, allow_rivals=True)
    names = (layout.answer, *layout.rivals, None if columns.answer else find_column(table, INDICES))
    keys = [_key(table, name, found) for name in names if name and not found.first_is_right]
    if need_answers and not (keys or found.first_is_right):
        raise no_column(table, "answer")

    def read_row(row: Row) -> Problem:
        stem, choices = layout.question_in(row), found.read(row)
        position = _position(row, choices, keys)
        if found.first_is_right:
            right, choices = choices.texts[0], shuffled(choices, stem)
            position = choices.texts.index(right)
        lines = [text.replace("\n", " ") for text in choices.texts]
        if position is None and need_answers:
            raise UserError(f"the answer in '{keys[0].column}' is empty")
        if position is not None and lines.count(lines[position]) > 1:
            raise UserError(f"the right choice, '{lines[position][:60]}', is listed twice")
        listing = "".join(f"\n{LETTERS[at]}. {line}" for at, line in enumerate(lines))
        return layout.problem(
            row,
            stem.removesuffix(listing) + listing,  # `cotrain data` prints both
            answer=None if position is None else LETTERS[position],
            solution=plain_solution(solution_text(row, layout.solution, "")) or None,
            choices=choices.texts,
        )

    return read_rows(table, columns, layout, read_row, [*filter(None, names), *found.names])


def _choice_columns(table: Table, columns: Columns) -> ChoiceColumns | None:
    # A column that is named as the answer can still be one of GPQA's choices.
    return find_choices(unnamed(table, columns.model_copy(update={"answer": None})))


def _flattened(table: Table) -> Table:
    """Take apart the one object in which ARC and its relatives keep stem and choices."""
    cells = [row.get("question") for row in table.rows]
    if not any(isinstance(cell, dict) and "stem" in cell for cell in cells):
        return table
    parts = (cell if isinstance(cell, dict) else {"stem": cell} for cell in cells)
    rows = [
        row | {"question": part.get("stem"), "choices": part.get("choices", row.get("choices"))}
        for row, part in zip(table.rows, parts, strict=True)
    ]
    return replace(table, columns=list(rows[0]), rows=rows)


def _position(row: Row, choices: Choices, keys: list[Key]) -> int | None:
    answers = ((key, column_text(row, key.column)) for key in keys)
    found = {key.column: key.position(answer, choices) for key, answer in answers if answer}
    if len(set(found.values())) > 1:
        claims = ", but ".join(f"'{column}' means {LETTERS[at]}" for column, at in found.items())
        raise UserError(f"{claims}; if one is the gold answer, name it with `columns.answer`")
    return next(iter(found.values()), None)


def _key(table: Table, column: str, choices: ChoiceColumns) -> Key:
    answered = []
    for row in table.rows:
        with suppress(UserError):  # it is reported with its place when the row is read
            answered.append((column_text(row, column), choices.read(row)))
    is_index = name_key(column) in map(name_key, INDICES)
    is_key = name_key(column) in map(name_key, KEYS)
    usual = [Reading.LABEL] * (is_key or is_index) + [Reading.FROM_0, Reading.FROM_1] * is_index
    return Key(column, answered, usual)
