"""Reading a user's file, whatever its format, into a table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from cotrain.core.text_files import TextFile
from cotrain.data.delimited import read_delimited
from cotrain.data.json_rows import read_json_rows
from cotrain.data.table import Fields, Table
from cotrain.data.unpacking import open_unpacked
from cotrain.errors import UserError

PARQUET = b"PAR1"
ZIP = b"PK\x03\x04"
OLD_OR_LOCKED_WORKBOOK = b"\xd0\xcf\x11\xe0"
BINARY_FORMATS = (PARQUET, ZIP, OLD_OR_LOCKED_WORKBOOK)
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
JSON_START = re.compile(r'(```\w*\s*)?(\[\s*\{|\{\s*")')


def read_table(path: Path, expected: Sequence[str] = (), fields: Fields | None = None) -> Table:
    """Read CSV, xlsx, JSON, JSON Lines or Parquet. `expected` column names help find a header."""
    with open_unpacked(path, str(path)) as stream:
        return table_in(stream, path, expected, fields or {})


def table_in(stream: IO[bytes], path: Path, expected: Sequence[str], fields: Fields) -> Table:
    """`stream` holds the unpacked bytes of `path`."""
    name, suffix = str(path), path.suffix.lower()
    stream.seek(0)
    magic = stream.read(len(ZIP))
    if magic == OLD_OR_LOCKED_WORKBOOK:
        raise UserError(f"{name}: this is an xls file or has a password; save it as plain xlsx")
    # These two readers are slow to import.
    if magic == ZIP:
        from cotrain.data.workbooks import read_workbook

        table = read_workbook(stream, name, expected)
    elif magic == PARQUET or suffix == ".parquet":
        from cotrain.data.parquet import read_parquet_table

        table = read_parquet_table(stream, name, fields)
    else:
        table = _text_table(TextFile(stream, name), suffix, expected, fields)
    if not table.rows:
        raise UserError(f"{name}: there are no rows")
    return table


def _text_table(file: TextFile, suffix: str, expected: Sequence[str], fields: Fields) -> Table:
    start = file.start()[:1000]
    if not start:
        raise UserError(f"{file.name}: the file is empty")
    if suffix in JSON_SUFFIXES or JSON_START.match(start):
        return read_json_rows(file, fields)
    return read_delimited(file, expected)
