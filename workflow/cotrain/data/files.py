"""Reading a user's file, whatever its format, into a table."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from cotrain.data.delimited import read_delimited
from cotrain.data.encoding import decode
from cotrain.data.json_rows import read_json_rows, stream_json_lines
from cotrain.data.table import Fields, Table
from cotrain.errors import UserError

__all__ = ["Table", "read_table"]

GZIP = b"\x1f\x8b"
PARQUET = b"PAR1"
SPREADSHEET_OR_ZIP = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
JSON_START = re.compile(r'\s*(\[\s*\{|\{\s*")')


def read_table(path: Path, expected: Sequence[str] = (), fields: Fields | None = None) -> Table:
    """Read CSV, JSON, JSON Lines or Parquet. `expected` column names help to find a header."""
    name = str(path)
    if fields and path.is_file():  # a pipe cannot be read a second time
        with _open(path) as stream:
            if table := stream_json_lines(stream, name, fields):
                return table
    with _open(path) as stream:
        content = stream.read()
    if content.startswith(SPREADSHEET_OR_ZIP):
        raise UserError(
            f"{name}: spreadsheets and zip archives are not read; save the sheet as CSV (UTF-8)"
        )
    if content.startswith(PARQUET) or path.suffix.lower() == ".parquet":
        from cotrain.data.parquet import read_parquet_table  # pyarrow is slow to import

        table = read_parquet_table(content, name, fields or {})
    else:
        text = decode(content, name)
        if not text.strip():
            raise UserError(f"{name}: the file is empty")
        if path.suffix.lower() in JSON_SUFFIXES or JSON_START.match(text):
            table = read_json_rows(text, name)
        else:
            table = read_delimited(text, name, expected)
    if not table.rows:
        raise UserError(f"{name}: there are no rows")
    return table


@contextmanager
def _open(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP) else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path}: the gzip file is damaged ({error})") from None
    except OSError as error:
        raise UserError(f"{path}: cannot read it ({error.strerror})") from None
