"""CSV and its relatives, as people save them. Every cell stays text."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from cotrain.core import limits
from cotrain.core.text_files import TextFile
from cotrain.data.grid import (
    HEADER_SEARCH_ROWS,
    Record,
    familiar_header,
    filled_records,
    grid_table,
    likely_header,
    regularity,
)
from cotrain.data.spreadsheet import GENERATED_COLUMN, as_written
from cotrain.data.table import Table
from cotrain.errors import UserError

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for one column, whose commas are text
DECLARATION = re.compile(r'"?sep=(.)"?[\r\n]')  # Excel's convention


def read_delimited(file: TextFile, expected: Sequence[str] = ()) -> Table:
    csv.field_size_limit(limits.TEXT_CHARACTERS)
    separator, header = _find_header(file, expected)
    if len(header.cells) == 1 and separator not in _line(file, header.number):
        separator = NO_SEPARATOR
    # Spaces after separators are layout if the header has them too, and data otherwise.
    padded = any(cell.startswith(" ") for cell in header.cells[1:])
    rows = _rows(file, separator, header.number, padded=padded, strict=True)
    if any(cell.endswith(GENERATED_COLUMN) for cell in header.cells):
        rows = ((line, list(map(as_written, cells))) for line, cells in rows)
    return grid_table(filled_records(rows), file.name, separator)


def _rows(
    file: TextFile, separator: str, start: int, *, padded: bool = False, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each after the line on which it starts. Only if `strict` is a broken cell an error."""
    lines = islice(file.lines(), start - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=strict)
    line = start
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num
    except csv.Error as error:
        if strict:
            too_long = f", or {limits.TOO_LONG}" if "limit" in str(error) else ""
            raise UserError(
                f"{file.name}, line {line}: a quoted cell is not closed properly{too_long}; "
                'a quote inside such a cell is written twice ("")'
            ) from None


def _find_header(file: TextFile, expected: Sequence[str]) -> tuple[str, Record]:
    """The separator, and the row of column names, which may have a title above it."""
    declared = DECLARATION.match(_line(file, 1))
    samples = {
        separator: _sample(file, separator, start=2 if declared else 1)
        for separator in (declared[1] if declared else SEPARATORS)
    }
    familiar = {
        separator: found
        for separator, sample in samples.items()
        if (found := familiar_header(sample, expected))
    }
    if familiar:
        separator = max(familiar, key=lambda separator: familiar[separator][0])
        return separator, familiar[separator][1]
    separator = max(samples, key=lambda separator: regularity(samples[separator]))
    return separator, likely_header(samples[separator] or [Record(1, [""])])


def _sample(file: TextFile, separator: str, start: int) -> list[Record]:
    records = islice(filled_records(_rows(file, separator, start)), HEADER_SEARCH_ROWS)
    return [record for record in records if not record.is_fence]


def _line(file: TextFile, number: int) -> str:
    return next(islice(file.lines(), number - 1, None))
