"""Read a user's file, whatever its format, into a table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from cotrain.data.delimited import read_delimited
from cotrain.data.json_rows import read_json_rows
from cotrain.data.table import Fields, Table
from cotrain.data.unpacking import open_unpacked
from cotrain.errors import UserError
from cotrain.text.files import TextFile

# Formats are known by their first bytes, since a pipe or a stored copy has no suffix.
ARROW = (b"PAR1", b"ARRO", b"\xff\xff\xff\xff")  # Parquet, Feather and Arrow's stream
WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx, and xls or a workbook with a password
BINARY_FORMATS = ARROW + WORKBOOK
JSON_START = re.compile(r'(```\w*\s*)?(\[\s*(\{|$)|\{\s*")')


def read_table(
    path: Path,
    expected: Sequence[str] = (),
    fields: Fields | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a table of any format. The `expected` column names help to find a header."""
    with open_unpacked(path, str(path)) as stream:
        return table_in(stream, path, expected, fields or {}, encoding)


def table_in(
    stream: IO[bytes],
    path: Path,
    expected: Sequence[str],
    fields: Fields,
    encoding: str | None = None,
) -> Table:
    """Read the table in `stream`, which holds the unpacked bytes of `path`."""
    name, suffix = str(path), path.suffix.lower()
    stream.seek(0)
    magic = stream.read(4)
    if magic in WORKBOOK:
        from cotrain.data.workbooks import read_workbook  # openpyxl is slow to import

        table = read_workbook(stream, name, expected)
    elif magic in ARROW or suffix == ".parquet":
        from cotrain.data.parquet import read_arrow_table  # and so is pyarrow

        table = read_arrow_table(stream, name, fields)
    elif not (start := (file := TextFile(stream, name, encoding)).start()[:1000]):
        raise UserError(f"{name}: the file is empty")
    elif suffix in (".json", ".jsonl", ".ndjson") or JSON_START.match(start):
        table = read_json_rows(file, fields)
    else:
        table = read_delimited(file, expected)
    if not table.rows:
        raise UserError(f"{name}: there are no rows")
    return table
