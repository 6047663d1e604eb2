"""Read Excel workbooks, with every cell as the text that it shows."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import IO, Any
from zipfile import ZipFile

from openpyxl import load_workbook

from cotrain.data.grid import Record, find_header, grid_table
from cotrain.data.number_formats import PRECISION, plain_number, shown_number
from cotrain.data.table import DoubtfulCell, Table
from cotrain.errors import UserError
from cotrain.text import limits

logger = logging.getLogger(__name__)

# Libraries that cannot calculate store 0 for each formula, and ask the next reader to do it.
RECALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')
LAST_ROW = 2**20  # of any sheet
RETYPE = "format the column as Text, and type the value again"
FAULTS = {  # by openpyxl's type of cell
    "f": "a formula without a saved result; recalculate and save the file in a spreadsheet program",
    "e": "a spreadsheet's error; repair its formula",
    "d": f"a date or time, which 1/2 or 3:4 turns into; {RETYPE}",
}


def read_workbook(stream: IO[bytes], name: str, expected: Sequence[str]) -> Table:
    try:
        with ZipFile(stream) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_expansion(sum(m.compress_size for m in archive.infolist()), size, name)
            limits.check_size(size, limits.TABLE_BYTES, name)
            has_results = not RECALCULATE.search(archive.read("xl/workbook.xml"))
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and extensions
            closing(load_workbook(stream, read_only=True, data_only=has_results)) as book,
        ):
            return _table(book, name, expected)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the library's failures have no common base class
        raise UserError(
            f"{name}: this is an xls file, another archive, or a workbook that is damaged or has "
            f"a password ({error}); unpack it, or save it as plain xlsx"
        ) from error


def _table(book: Any, name: str, expected: Sequence[str]) -> Table:
    """Read the one visible sheet that has known column names."""
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    headers = {sheet.title: find_header(_records(sheet, name), expected) for sheet in visible}
    title, *others = [title for title in headers if headers[title].known] or [visible[0].title]
    if others:
        raise UserError(
            f"{name}: several sheets hold a table ({', '.join([title, *others])}); "
            "hide all but one, or save each in a file of its own"
        )
    if sum(bool(header.cells) for header in headers.values()) > 1:
        logger.warning("%s: of its sheets, only '%s' is read", name, title)
    return grid_table(_records(book[title], name), headers[title], f"{name}, sheet '{title}'")


def _records(sheet: Any, name: str) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
    cells = 0
    for number, row in enumerate(sheet.rows, 1):
        if number > LAST_ROW:
            raise ValueError(f"a sheet cannot have more than {LAST_ROW:,} rows")
        limits.check_cells(cells := cells + len(row), name)
        yield number, ["" if cell.value is None else _text(cell) for cell in row]


def _text(cell: Any) -> str:
    value, style = cell.value, cell.number_format
    if cell.data_type == "d" and style.lower().replace("\\", "") in ("yyyy-mm-dd", "yyyy-mm-dd;@"):
        return str(value)[:10]
    if cell.data_type in FAULTS:
        return _doubtful(cell, value, FAULTS[cell.data_type])
    if isinstance(value, str | bool):
        return value.replace("_x000D_", "\r") if isinstance(value, str) else str(value).upper()
    plain = f"{plain_number(value):f}"
    if abs(value) >= 10**PRECISION:
        return _doubtful(cell, plain, f"a number that was cut to {PRECISION} digits; {RETYPE}")
    fault = f"a number that its format {style} may show as another; format it as General or Text"
    return shown_number(value, style) or _doubtful(cell, plain, fault)


def _doubtful(cell: Any, value: Any, fault: str) -> DoubtfulCell:
    text = DoubtfulCell(value)
    text.doubt = f"cell {cell.coordinate} holds {text[:60]}, {fault}"
    return text
