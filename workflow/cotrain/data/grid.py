"""From the rows of a CSV file or a sheet to a table: which row is the header, and what is data."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cotrain.core import limits
from cotrain.data.table import ANSWER, ID, QUESTION, SOLUTION, Table, name_key
from cotrain.errors import UserError

HEADER_SEARCH_ROWS = 30
FENCE = re.compile(r"\s*(`{3,}|~{3,})\w*\s*")


@dataclass(frozen=True)
class Record:
    number: int  # of the line or row
    cells: list[str]  # without the empty ones at the end

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def is_fence(self) -> bool:
        """Of Markdown, around a table that was copied from a chat or a page."""
        return len(self.cells) == 1 and bool(FENCE.fullmatch(self.cells[0]))


def filled_records(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Record]:
    for number, cells in rows:
        if any(map(str.strip, cells)):
            while not cells[-1]:
                cells.pop()
            yield Record(number, cells)


def familiar_header(
    sample: Sequence[Record], expected: Sequence[str]
) -> tuple[tuple[int, int, int], Record] | None:
    """The row that has the most known names, after its rank among such rows."""
    known = {name_key(name) for name in (*QUESTION, *ANSWER, *SOLUTION, *ID, "response", *expected)}
    candidates = []
    for index, record in enumerate(sample):
        names = len(known & {name_key(cell) for cell in record.cells})
        # One familiar word could be data, unless all above it is too narrow for a header.
        below_title = all(above.filled < max(record.filled, 2) for above in sample[:index])
        if names > 1 or (names and below_title):
            candidates.append(((names, -record.number, record.filled), record))
    return max(candidates, key=lambda candidate: candidate[0], default=None)


def likely_header(sample: Sequence[Record]) -> Record:
    """Without known names: the first row of several cells if that is usual, or else the first."""
    wide = (record for record in sample if record.filled > 1 and regularity(sample))
    return next(wide, sample[0])


def regularity(sample: Sequence[Record]) -> float:
    """The share of rows that agree on a number of columns above one, if most do."""
    widths = Counter(len(record.cells) for record in sample if len(record.cells) > 1)
    share = max(widths.values(), default=0) / max(len(sample), 1)
    return share if share > 0.5 else 0


def grid_table(records: Iterator[Record], name: str, separator: str | None = None) -> Table:
    """The first record is the header. A sheet has no `separator`."""
    unit = "line" if separator else "row"
    header = next(records, Record(1, []))
    columns = _column_names(header, f"{name}, {unit} {header.number}")
    blank, rows, numbers = dict.fromkeys(columns, ""), [], array("q")
    for record in records:
        if record.is_fence:
            if after := next(records, None):
                raise UserError(
                    f"{name}, {unit} {after.number}: this follows the Markdown fence on {unit} "
                    f"{record.number}; remove the fence, and any text that is not a row"
                )
            break
        if len(columns) > 1 and record.cells == header.cells:  # in files that were joined
            continue
        if any(map(str.strip, record.cells[len(columns) :])):
            cure = f"put quotes around cells that contain {separator!r}"
            raise UserError(
                f"{name}, {unit} {record.number}: {len(record.cells)} cells, but the header on "
                f"{unit} {header.number} has {len(columns)}; "
                + (cure if separator else "give every column a name")
            )
        rows.append(blank | dict(zip(columns, record.cells, strict=False)))
        numbers.append(record.number)
        limits.check_cells(len(rows) * len(columns), name)
    if not rows:
        raise UserError(f"{name}: there are no rows below a header")
    return Table(name, columns, rows, numbers, unit, separator, all_text=True)


def _column_names(header: Record, place: str) -> list[str]:
    columns = [cell.strip() or f"column {number}" for number, cell in enumerate(header.cells, 1)]
    for column, count in Counter(columns).items():
        if count > 1:
            raise UserError(f"{place}: {count} columns are named '{column}'")
    return columns
