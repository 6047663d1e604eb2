"""JSON and JSON Lines, whichever of the two a file's name claims."""

import json
import re
import sys
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from cotrain.core import limits
from cotrain.core.text_files import TextFile
from cotrain.core.written_numbers import WrittenNumber
from cotrain.data.table import Fields, Table
from cotrain.errors import UserError

VISIBLE = re.compile(r"\S")
OPENING_FENCE = re.compile(r"\s*```\w*")
OBJECT_THEN_ANOTHER = re.compile(r"\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\{")


def read_json_rows(file: TextFile, fields: Fields) -> Table:
    if is_json_lines(file) and (table := _read_line_by_line(file, fields)):
        return table
    values = list(json_values(_unfenced(file.read()), file.name))
    if len(values) == 1:
        return _table(file.name, _rows_of_document(values[0][1], file.name), ())
    return _table(file.name, [value for _, value in values], [line for line, _ in values])


def is_json_lines(file: TextFile) -> bool:
    """Judged by its start. A single object does not count, since it may hold all the rows."""
    return bool(OBJECT_THEN_ANOTHER.match(file.start()))


def parse_json(text: str) -> Any:
    """One value. Raises a ValueError, for a repeated key and deep nesting too."""
    text = text.strip()
    value, end = _value_at(text, 0)
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts."""
    line, start, end = 1, 0, 0
    while found := VISIBLE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _value_at(text, start)
        except json.JSONDecodeError as error:
            raise UserError(f"{name}, {_explain(error, line)}") from None
        except ValueError as error:
            raise UserError(f"{name}, from line {line}: {error}") from None
        yield line, value


def _unfenced(text: str) -> str:
    """Without Markdown's fence, as copied from a chat, but with every line in its place."""
    if opening := OPENING_FENCE.match(text):
        return text.replace(opening[0].lstrip(), "", 1).rstrip().removesuffix("```")
    return text


def _read_line_by_line(file: TextFile, fields: Fields) -> Table | None:
    """None unless every line is an object by itself."""
    rows, lines = [], array("q")
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        try:
            row = parse_json(line)
        except json.JSONDecodeError:
            return None
        except ValueError as error:
            raise UserError(f"{file.name}, line {number}: {error}") from None
        if not isinstance(row, dict):
            return None
        for column, needed in fields.items():
            if isinstance(row.get(column), dict):
                row[column] = {key: row[column][key] for key in needed if key in row[column]}
        rows.append({sys.intern(column): cell for column, cell in row.items()})  # to save memory
        lines.append(number)
    return _table(file.name, rows, lines)


def _table(name: str, rows: list[Any], lines: Sequence[int]) -> Table:
    table = Table(name, [], rows, lines, "line" if lines else "row")
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise UserError(
                f"{table.place(index)}: expected an object for each row, "
                f"but found {json.dumps(row)[:40]}"
            )
    blank = dict.fromkeys(chain.from_iterable(rows))
    limits.check_cells(len(rows) * len(blank), name)
    table.columns.extend(blank)
    for index, row in enumerate(rows):  # in place, so that the rows never exist twice
        rows[index] = blank | row
    return table


def _value_at(text: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None
    if text.count("[", start, end) + text.count("{", start, end) > limits.NESTING:
        limits.check_nesting(value, _nested_in)
    return value, end


def _nested_in(value: Any) -> list[Any]:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [part for part in parts if isinstance(part, list | dict)]


def _explain(error: json.JSONDecodeError, first_line: int) -> str:
    found = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    # An unfinished line of JSON Lines is noticed only on the next one.
    origin = f", in the value that starts on line {first_line}" if first_line < error.lineno else ""
    return (
        f"line {error.lineno}, column {error.colno}: not valid JSON{origin} "
        f"({error.msg}; found {repr(found) if found else 'nothing'})"
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key '{key}' twice")
    return mapping


_DECODER = json.JSONDecoder(parse_float=WrittenNumber, object_pairs_hook=_without_repeats)


def _rows_of_document(document: Any, name: str) -> list[Any]:
    """A list of rows, such a list under one key, an object of columns, or a single row."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = [key for key, value in document.items() if _is_row_list(value)]
    if len(lists) > 1:
        raise UserError(
            f"{name}: there are several lists of rows ({', '.join(lists)}); "
            "save each in a file of its own"
        )
    if lists:
        return document[lists[0]]
    parts = list(document.values())
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    if parts and all(isinstance(part, dict) for part in parts):
        if not all(key.isdigit() for part in parts for key in part):
            return [{"id": key} | row for key, row in document.items()]
        # pandas' default layout: each column maps row numbers to cells.
        numbers = dict.fromkeys(number for part in parts for number in part)
        limits.check_cells(len(numbers) * len(parts), name)
        return [{key: part.get(number) for key, part in document.items()} for number in numbers]
    return [document]


def _is_row_list(value: Any) -> bool:
    # Chat messages are one cell of a row.
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and "role" not in first
