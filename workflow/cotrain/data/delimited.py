"""CSV and its relatives, as people save them. Every cell stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from cotrain.data.table import ANSWER, ID, QUESTION, SOLUTION, Table, name_key
from cotrain.errors import UserError

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for one column, whose commas are text
HEADER_SEARCH_ROWS = 30
LONGEST_CELL = 2**31 - 1


@dataclass(frozen=True)
class Record:
    line: int
    cells: list[str]  # without the empty ones at the end

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def read_delimited(text: str, name: str, expected: Sequence[str] = ()) -> Table:
    csv.field_size_limit(LONGEST_CELL)
    separator, header = _find_header(text, expected)
    if len(header.cells) == 1 and separator not in _line(text, header.line):
        separator = NO_SEPARATOR
    # Spaces after separators are layout if the header has them too, and data otherwise.
    padded = any(cell.startswith(" ") for cell in header.cells[1:])
    records = list(_records(text, separator, name, start=header.line, padded=padded))
    if len(records) < 2:
        raise UserError(f"{name}: there are no rows below a header")
    first, *body = records
    columns = _column_names(first, name)
    body = [record for record in body if not _repeats(record, first)]
    for record in body:
        if any(cell.strip() for cell in record.cells[len(columns) :]):
            raise UserError(
                f"{name}, line {record.line}: {len(record.cells)} cells, but the header on line "
                f"{first.line} has {len(columns)}; put quotes around cells that contain "
                f"{separator!r}"
            )
    blank = dict.fromkeys(columns, "")
    rows = [blank | dict(zip(columns, record.cells, strict=False)) for record in body]
    return Table(name, columns, rows, [record.line for record in body], separator)


def _records(
    text: str, separator: str, name: str | None = None, *, start: int = 1, padded: bool = False
) -> Iterator[Record]:
    """The rows that hold something. Broken quoting is an error only given a `name` to blame."""
    lines = islice(io.StringIO(text, newline=""), start - 1, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=bool(name))
    line = start
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                while not cells[-1]:
                    cells.pop()
                yield Record(line, cells)
            line = start + reader.line_num
    except csv.Error:
        raise UserError(
            f"{name}, line {line}: a quoted cell is not closed properly; "
            'a quote inside such a cell is written twice ("")'
        ) from None


def _find_header(text: str, expected: Sequence[str]) -> tuple[str, Record]:
    """The separator, and the row of column names, which may have a title above it."""
    declared = re.match(r'"?sep=(.)"?[\r\n]', text)  # Excel's convention
    samples = {
        separator: list(
            islice(_records(text, separator, start=2 if declared else 1), HEADER_SEARCH_ROWS)
        )
        for separator in (declared[1] if declared else SEPARATORS)
    }
    known = {name_key(name) for name in (*QUESTION, *ANSWER, *SOLUTION, *ID, "response", *expected)}
    candidates = []
    for separator, records in samples.items():
        for index, record in enumerate(records):
            names = len(known & {name_key(cell) for cell in record.cells})
            # One familiar word could be data, unless all above it is too narrow for a header.
            below_title = all(above.filled < max(record.filled, 2) for above in records[:index])
            if names > 1 or (names and below_title):
                candidates.append(((names, -record.line, record.filled), separator, record))
    if candidates:
        return max(candidates, key=lambda candidate: candidate[0])[1:]
    separator = max(samples, key=lambda separator: _regularity(samples[separator]))
    records = samples[separator] or [Record(1, [""])]
    if not _regularity(records):
        return separator, records[0]
    return separator, next((record for record in records if record.filled > 1), records[0])


def _regularity(records: list[Record]) -> float:
    """The share of rows that agree on a number of columns above one, if most do."""
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    share = max(widths.values(), default=0) / max(len(records), 1)
    return share if share > 0.5 else 0


def _line(text: str, number: int) -> str:
    return next(islice(io.StringIO(text, newline=""), number - 1, None))


def _repeats(record: Record, header: Record) -> bool:
    """Whether this is the header again, as in files that were joined."""
    return len(header.cells) > 1 and record.cells == header.cells


def _column_names(header: Record, name: str) -> list[str]:
    columns = [cell.strip() or f"column {number}" for number, cell in enumerate(header.cells, 1)]
    for column, count in Counter(columns).items():
        if count > 1:
            raise UserError(f"{name}, line {header.line}: {count} columns are named '{column}'")
    return columns
