"""JSON and JSON Lines, whichever of the two a file's name claims."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Self

from cotrain.data.table import Fields, Table
from cotrain.errors import UserError

VISIBLE = re.compile(r"\S")


class WrittenNumber(float):
    """A number that prints as the file spelled it: `1.10` is a different answer from `1.1`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text


def read_json_rows(text: str, name: str) -> Table:
    values = list(json_values(text, name))
    if len(values) == 1:
        rows, lines = _rows_of_document(values[0][1], name), []
    else:
        rows, lines = [value for _, value in values], [line for line, _ in values]
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise UserError(
                f"{Table(name, [], rows, lines).place(index)}: expected an object such as "
                f'{{"question": ..., "answer": ...}}, but found {json.dumps(row)[:40]}'
            )
    return _table(name, rows, lines)


def stream_json_lines(stream: Iterable[bytes], name: str, fields: Fields) -> Table | None:
    """With one line in memory at a time. None unless this is UTF-8 with one object a line."""
    decoder, rows, lines = _decoder(), [], []
    for number, line in enumerate(stream, 1):
        if not line.strip():
            continue
        if not line.startswith(b"{"):
            return None
        try:
            row = decoder.decode(line.decode())
        except (ValueError, RecursionError):
            return None
        for column, needed in fields.items():
            if isinstance(row.get(column), dict):
                row[column] = {key: row[column][key] for key in needed if key in row[column]}
        rows.append(row)
        lines.append(number)
    return _table(name, rows, lines) if len(rows) > 1 else None  # one object may hold all rows


def _decoder() -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=WrittenNumber, object_pairs_hook=_without_repeats)


def _table(name: str, rows: list[dict[str, Any]], lines: list[int]) -> Table:
    blank = dict.fromkeys(column for row in rows for column in row)
    return Table(name, list(blank), [blank | row for row in rows], lines)


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts."""
    decoder = _decoder()
    line, start, end = 1, 0, 0
    while found := VISIBLE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(f"{name}, {_explain(error, line)}") from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{name}, from line {line}: {error}") from None
        yield line, value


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
        return [{key: part.get(number) for key, part in document.items()} for number in numbers]
    return [document]


def _is_row_list(value: Any) -> bool:
    # Chat messages are one cell of a row.
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and "role" not in first
