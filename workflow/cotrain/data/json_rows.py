"""Read JSON and JSON Lines, whichever of the two a file's name claims."""

import json
import re
import sys
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cotrain.data.table import Fields, Table, narrowed, table_of
from cotrain.errors import UserError
from cotrain.text import limits
from cotrain.text.files import TextFile
from cotrain.text.written_numbers import WrittenNumber

VISIBLE = re.compile(r"\S")
FENCED = re.compile(r"(\s*)```\w*(.*?)(?:```\s*)?", re.DOTALL)  # as copied from a chat
OBJECT_THEN_ANOTHER = re.compile(r"\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\{")


def read_json_rows(file: TextFile, fields: Fields) -> Table:
    rows, lines = [], array("q")
    for first, text in enumerate(file.lines() if is_json_lines(file) else [file.read()], 1):
        for line, value in json_values(text, file.name, first):
            rows.append(narrowed(value, fields) if isinstance(value, dict) else value)
            lines.append(line)
    if len(rows) == 1:
        return table_of(file.name, _rows_of_document(rows[0], file.name))
    return table_of(file.name, rows, lines, "line")


def is_json_lines(file: TextFile) -> bool:
    """Judge by the file's start. A single object does not count, since it may hold all rows."""
    return bool(OBJECT_THEN_ANOTHER.match(file.start()))


def parse_json(text: str) -> Any:
    """Return one value. Raise a ValueError for a repeated key and deep nesting too."""
    value, end = _value_at(text := text.strip(), 0)
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def json_values(text: str, name: str, first_line: int = 1) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value, with the line on which it starts."""
    text = fenced[1] + fenced[2] if (fenced := FENCED.fullmatch(text)) else text.rstrip()
    line, start, end = first_line, 0, 0
    while found := VISIBLE.search(text, end):
        line += text.count("\n", start, found.start())
        try:
            value, end = _value_at(text, start := found.start())
        except json.JSONDecodeError as error:
            place = f"{name}, line {first_line + error.lineno - 1}, column {error.colno}"
            cause = f"{error.msg}; found {text[error.pos : error.pos + 20]!r}"
            raise UserError(f"{place}: not valid JSON ({cause})") from None
        except ValueError as error:
            raise UserError(f"{name}, line {line}: {error}") from None
        yield line, value


def _value_at(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
        if text.count("[", start, end) + text.count("{", start, end) > limits.NESTING:
            _check_depth(value)
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None
    return value, end


def _check_depth(value: Any, depth: int = 1) -> None:
    if isinstance(value, list | dict):
        if depth > limits.NESTING:
            raise RecursionError
        for part in value.values() if isinstance(value, dict) else value:
            _check_depth(part, depth + 1)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {sys.intern(key): value for key, value in pairs}  # so that rows share their keys
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key '{key}' twice")
    return mapping


_DECODER = json.JSONDecoder(parse_float=WrittenNumber, object_pairs_hook=_object)


def _rows_of_document(document: Any, name: str) -> list[Any]:
    """Read a list of rows, such a list under one key, rows by id, columns, or a single row."""
    if not isinstance(document, dict) or isinstance(document.get("question"), str):
        return document if isinstance(document, list) else [document]
    if lists := [key for key, value in document.items() if _is_row_list(value)]:
        if len(lists) > 1:
            raise UserError(f"{name}: it has several lists of rows, {lists}; save each by itself")
        return document[lists[0]]
    parts = list(document.values())
    if any(map(_is_chat, parts)):
        return [document]
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    if not all(isinstance(part, dict) for part in parts):
        return [document]
    numbers = dict.fromkeys(key for part in parts for key in part)
    if not all(map(str.isdigit, numbers)):
        return [{"id": key} | row for key, row in document.items()]
    limits.check_cells(len(numbers) * len(parts), name)  # in pandas' default layout
    return [{key: part.get(number) for key, part in document.items()} for number in numbers]


def _is_row_list(value: Any) -> bool:
    return _begins_with_an_object(value) and not _is_chat(value)


def _is_chat(value: Any) -> bool:
    """Return whether it is a list of messages, which is one cell of a row."""
    return _begins_with_an_object(value) and "role" in value[0]


def _begins_with_an_object(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
