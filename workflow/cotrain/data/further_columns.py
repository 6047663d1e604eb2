"""Keep all cells of a row, for prompts and rewards, and reach fields inside a column of objects."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from cotrain.core.problem import Problem
from cotrain.data.cells import parse_cell, unix_lines
from cotrain.data.table import VERL_TRUTH, Row, Table, name_key

NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d)?")  # but not 007


def with_fields(table: Table, names: Iterable[str]) -> Table:
    """Add a column for verl's ground truth, and for each name that is a path, like `a.answer`."""
    added = []
    for name in dict.fromkeys([VERL_TRUTH, *names]):
        column, _, path = name.partition(".")
        if name in table.columns or not path or column not in table.columns:
            continue
        values = [_field(row[column], path) for row in table.rows]
        # Search-R1's ground truth is an object, which its own reader takes apart.
        if any(value is not None and not isinstance(value, dict) for value in values):
            added.append(name)
            for row, value in zip(table.rows, values, strict=True):
                row[name] = _only_text(value)
    return replace(table, columns=[*table.columns, *added])


def _field(cell: Any, path: str) -> Any:
    for name in path.split("."):
        cell = parsed.get(name) if isinstance(parsed := parse_cell(cell), dict) else None
    return cell


def _only_text(value: Any) -> Any:
    """Unwrap `["54"]`, as some sets write one answer. `[1, 2]` stays an interval."""
    match parse_cell(value):
        case [str(text)]:
            return text
    return value


def cell_keeper(
    table: Table, read: Collection[str], understood: Collection[str]
) -> Callable[[Problem, Row], Problem]:
    """Return what gives a problem its row's cells.

    `read` has the columns that its fields came from, and `understood` more such names.
    """
    keys = set(map(name_key, understood))
    keys |= {name_key(name.partition(".")[0]) for name in read if "." in name}
    used = [name for name in table.columns if name in read or name_key(name) in keys]
    further = [name for name in table.columns if name not in (*used, VERL_TRUTH, "")]
    typed = {name for name in table.columns if name not in read and _is_typed(table, name)}

    def cells(row: Row, names: Iterable[str]) -> dict[str, Any]:
        return {name: _value(row[name]) if name in typed else _plain(row[name]) for name in names}

    # A reward gets the prompt by itself, and a field with the object that holds it.
    used = [name for name in used if name not in ("prompt", VERL_TRUTH)]
    return lambda problem, row: replace(
        problem, columns=cells(row, further), written=cells(row, used)
    )


def _is_typed(table: Table, name: str) -> bool:
    """Return whether a file without types has only numbers, truth values, lists or objects here."""
    cells = (row[name] for row in table.rows)
    return table.all_text and not any(isinstance(_value(cell), str) for cell in cells)


def _value(cell: Any) -> Any:
    text = str(cell or "").strip()
    if NUMBER.fullmatch(text) or text.lower() in ("true", "false"):
        return json.loads(text.lower())
    return parse_cell(text) if text else None


def _plain(cell: Any) -> Any:
    return unix_lines(str(cell)) if isinstance(cell, str) else cell
