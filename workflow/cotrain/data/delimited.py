"""Read CSV and its relatives. Every cell stays text.

The separator is the one that sets the header's known names apart. A dialect sniffer knows no
names, so it splits a single column of questions at their commas.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from cotrain.data.grid import Header, Record, find_header, grid_table
from cotrain.data.spreadsheet import GENERATED_COLUMN, as_written
from cotrain.data.table import Table
from cotrain.errors import UserError
from cotrain.text import limits
from cotrain.text.files import TextFile

SEPARATORS = "\x1f,;\t|"  # no text has the first, so it stands for a single column


def read_delimited(file: TextFile, expected: Sequence[str] = ()) -> Table:
    csv.field_size_limit(limits.TEXT_CHARACTERS)
    headers = {mark: find_header(_records(file, mark), expected) for mark in SEPARATORS}
    # Of rows that are otherwise alike, the one with the least text has lost its separators.
    ranks = {mark: (-h.known, h.number, len("".join(h.cells))) for mark, h in headers.items()}
    header = headers[separator := min(ranks, key=ranks.__getitem__)]
    records = _records(file, separator, header)
    header = header._replace(cells=next(records, (1, []))[1][: len(header.cells)])
    if any(cell.endswith(GENERATED_COLUMN) for cell in header.cells):
        header = header._replace(cells=list(map(as_written, header.cells)))
        records = ((line, list(map(as_written, cells))) for line, cells in records)
    return grid_table(records, header, file.name, separator)


def _holds_rows(cells: list[str]) -> bool:
    """Return whether a stray quote has joined rows, as in a TSV file that quotes nothing."""
    breaks = ((cell, sum(map(bool, cell.splitlines())) - 1) for cell in cells if "\t" in cell)
    return any(cell.count("\t") == count * (len(cells) - 1) for cell, count in breaks)


def _records(file: TextFile, separator: str, header: Header | None = None) -> Iterator[Record]:
    """Yield each row with its first line's number: strictly from the `header` on, or else all."""
    start = line = header.number if header else 1
    # Spaces after separators are layout if the header has them too, and data otherwise.
    padded = header is not None and any(cell.startswith(" ") for cell in header.cells[1:])
    spaced_quote = re.compile(rf'(?<=[^"{separator}])("(?:"")*) +(?=[{separator}\r\n]|$)')
    lines = islice(file.lines(), start - 1, None)
    tidy = (spaced_quote.sub(r"\1", text) if '" ' in text else text for text in lines)
    reader = csv.reader(tidy, delimiter=separator, strict=bool(header), skipinitialspace=padded)
    try:
        for cells in reader:
            if separator == "\t" and header and _holds_rows(cells):
                raise csv.Error
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        too_long = f", or {limits.TOO_LONG}" if "limit" in str(error) else ""
        raise UserError(
            f"{file.name}, line {line}: a quoted cell is not closed, or has text or a space after "
            f'its closing quote{too_long}; a quote inside such a cell is written twice ("")'
        ) from None
