"""Turn the rows of a CSV file or a sheet into a table."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from cotrain.data.table import ANSWER, ID, QUESTION, SOLUTION, Table, name_key
from cotrain.errors import UserError
from cotrain.text import limits

HEADER_SEARCH_ROWS = 30
FENCE = re.compile(r"\s*(`{3,}|~{3,})\w*\s*")  # of Markdown, as copied from a chat

Record = tuple[int, list[str]]  # the number of a line or row, and its cells


class Header(NamedTuple):
    known: int  # how many of its cells are known column names
    number: int
    cells: list[str]


def find_header(records: Iterable[Record], expected: Sequence[str]) -> Header:
    """Return the first row with the most known column names. A title may stand above it."""
    names = {name_key(name) for name in (*QUESTION, *ANSWER, *SOLUTION, *ID, *expected)}
    rows, widest = [], 0
    for number, cells in islice(_filled(records), HEADER_SEARCH_ROWS):
        known, width = len(names & set(map(name_key, cells))), sum(map(bool, cells))
        is_data = known == 1 and widest >= max(width, 2)  # one such word, below a row as wide
        rows.append(Header(0 if is_data else known, number, cells))
        widest = max(widest, width)
    return max(rows, key=lambda row: row.known, default=Header(0, 1, []))


def grid_table(
    records: Iterable[Record], header: Header, name: str, separator: str | None = None
) -> Table:
    """Return the records below the header as a table. A sheet has no `separator`."""
    unit = "line" if separator else "row"
    columns = [cell.strip() or f"column {number}" for number, cell in enumerate(header.cells, 1)]
    for column, count in Counter(columns).items():
        if count > 1:
            raise UserError(f"{name}, {unit} {header.number}: {count} columns are named '{column}'")
    blank, rows, numbers = dict.fromkeys(columns, ""), [], array("q")
    repeat = list(map(str.strip, header.cells))  # of the header, in files that were joined
    body = (record for record in _filled(records) if record[0] > header.number)
    for number, cells in body:
        if len(cells) == 1 and FENCE.fullmatch(cells[0]):
            if next(body, None):
                raise UserError(f"{name}, {unit} {number}: remove this fence, and what follows it")
        elif any(map(str.strip, cells[len(columns) :])):
            cure = f"quote cells that contain {separator!r}" if separator else "name every column"
            raise UserError(
                f"{name}, {unit} {number}: {len(cells)} cells, but the header on "
                f"{unit} {header.number} has {len(columns)}; {cure}"
            )
        elif len(columns) == 1 or list(map(str.strip, cells)) != repeat:
            rows.append(blank | dict(zip(columns, cells, strict=False)))
            numbers.append(number)
            limits.check_cells(len(rows) * len(columns), name)
    return Table(name, columns, rows, numbers, unit, separator, all_text=True)


def _filled(records: Iterable[Record]) -> Iterator[Record]:
    """Leave out blank rows, and the empty cells at the end of the others."""
    for number, cells in records:
        if any(map(str.strip, cells)):
            while not cells[-1]:
                cells.pop()
            yield number, cells
