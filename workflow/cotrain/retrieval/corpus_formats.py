"""Any table of passages as UTF-8 JSON Lines, the one form that can be searched where it lies."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from cotrain.data.cells import cell_text
from cotrain.data.files import BINARY_FORMATS, table_in
from cotrain.data.json_rows import is_json_lines
from cotrain.data.table import find_column
from cotrain.errors import UserError
from cotrain.retrieval.documents import KEYS, as_document
from cotrain.store.atomic import atomic
from cotrain.text import limits
from cotrain.text.files import TextFile

OLD_MAC_LINE_END = re.compile(r"\r(?=[^\r\n])")


def as_json_lines(file: Path, source: Path, target: Path, encoding: str | None) -> Path:
    """Return `file`, the unpacked bytes of `source`, or else its conversion in `target`."""
    with file.open("rb") as stream:
        is_binary = stream.peek().startswith(BINARY_FORMATS)
        text = None if is_binary else TextFile(stream, str(source), encoding)
        lines: Iterator[str]
        if text and is_json_lines(text):
            if text.encoding == "utf-8" and not OLD_MAC_LINE_END.search(text.start()):
                return file
            lines = (line.rstrip("\r\n") for line in text.lines())
        else:
            limits.check_size(file.stat().st_size, limits.TABLE_BYTES, str(source))
            lines = _passage_lines(stream, source, encoding)
        with atomic(target) as scratch, scratch.open("w", encoding="utf-8") as converted:
            converted.writelines(f"{line}\n" for line in lines)
    return target


def _passage_lines(stream: IO[bytes], source: Path, encoding: str | None) -> Iterator[str]:
    table = table_in(stream, source, KEYS, {}, encoding)
    columns = {key: column for key in KEYS if (column := find_column(table, [key]))}
    if not columns.keys() & {"contents", "text"}:
        found = ", ".join(repr(column[:40]) for column in table.columns)
        raise UserError(f"{table.name}: no column 'contents' or 'text' among {found}")
    for index, row in enumerate(table.rows):
        with table.blaming(index):
            _refuse_swallowed_rows(row)
            if table.all_text:  # so that cells are trimmed and checked as in question files
                for key, column in columns.items():
                    row[key] = cell_text(row.pop(column))
                row["id"] = row.get("id") or None
            try:
                document = as_document(row)
            except ValueError as error:
                raise UserError(str(error)) from None
        yield json.dumps(document, default=str)


def _refuse_swallowed_rows(row: dict[str, Any]) -> None:
    """Refuse a cell that holds whole rows, as a stray quote makes one in a TSV file."""
    for cell in row.values():
        if isinstance(cell, str) and "\t" in cell:
            breaks = sum(bool(line.strip()) for line in cell.split("\n")) - 1
            if cell.count("\t") == breaks * (len(row) - 1):
                raise UserError(
                    "a cell starts with a quote, and so takes in the rows up to the next one. "
                    "Save the file with quoting, or as JSON Lines"
                )
