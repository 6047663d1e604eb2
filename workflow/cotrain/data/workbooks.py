"""Excel workbooks, with every cell as the text that it shows."""

import datetime
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import dropwhile, islice
from typing import IO, Any
from zipfile import ZipFile

from openpyxl import load_workbook

from cotrain.core import limits
from cotrain.data.grid import (
    HEADER_SEARCH_ROWS,
    Record,
    familiar_header,
    filled_records,
    grid_table,
    likely_header,
)
from cotrain.data.number_formats import PRECISION, plain_number, shown_number
from cotrain.data.table import DoubtfulCell, Table
from cotrain.errors import UserError

logger = logging.getLogger(__name__)

INDEX = "xl/workbook.xml"
# Libraries that cannot calculate store 0 for each formula, and ask the next reader to do it.
RECALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')
LAST_ROW = 2**20  # of any sheet
RETYPE = "format the column as Text, and type the value again"


def read_workbook(stream: IO[bytes], name: str, expected: Sequence[str]) -> Table:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # on styles and extensions
            return _read(stream, name, expected)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # the library's failures have no common base class
        raise UserError(f"{name}: the workbook is damaged ({error}); save it again") from error


def _read(stream: IO[bytes], name: str, expected: Sequence[str]) -> Table:
    with ZipFile(stream) as archive:
        if INDEX not in archive.namelist():
            raise UserError(f"{name}: this archive is not an xlsx file; unpack it, or save as xlsx")
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        limits.check_expansion(sum(member.compress_size for member in members), size, name)
        limits.check_size(size, limits.TABLE_BYTES, name)
        uncalculated = bool(RECALCULATE.search(archive.read(INDEX)))
    # openpyxl gives either formulas or their results, and it takes both to see a missing result.
    with (
        closing(load_workbook(stream, read_only=True, data_only=True)) as results,
        closing(load_workbook(stream, read_only=True)) as formulas,
    ):

        def records(title: str) -> Iterator[Record]:
            return filled_records(_rows(results[title], formulas[title], uncalculated, name))

        samples = {
            sheet.title: sample
            for sheet in results.worksheets
            if sheet.sheet_state == "visible"
            and (sample := list(islice(records(sheet.title), HEADER_SEARCH_ROWS)))
        }
        title, header = _find_header(samples, name, expected)
        body = dropwhile(lambda record: record.number < header.number, records(title))
        return grid_table(body, f"{name}, sheet '{title}'")


def _find_header(
    samples: dict[str, list[Record]], name: str, expected: Sequence[str]
) -> tuple[str, Record]:
    """The one sheet that holds the table, and its row of column names."""
    headers = {
        title: found[1]
        for title, sample in samples.items()
        if (found := familiar_header(sample, expected))
    } or {title: likely_header(sample) for title, sample in samples.items()}
    if not headers:
        raise UserError(f"{name}: the file is empty")
    if len(headers) > 1:
        raise UserError(
            f"{name}: several sheets hold a table ({', '.join(headers)}); "
            "hide all but one, or save each in a file of its own"
        )
    [(title, header)] = headers.items()
    if len(samples) > 1:
        logger.warning("%s: only the sheet '%s' has known columns, and is read", name, title)
    return title, header


def _rows(
    results: Any, formulas: Any, uncalculated: bool, name: str
) -> Iterator[tuple[int, list[str]]]:
    for sheet in (results, formulas):
        sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
    cells = 0
    for number, (row, sources) in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        if number > LAST_ROW:
            raise ValueError(f"a sheet cannot have more than {LAST_ROW:,} rows")
        cells += len(row)
        limits.check_cells(cells, name)
        pairs = zip(row, sources, strict=True)
        yield number, [_text(cell, source, uncalculated) for cell, source in pairs]


def _text(cell: Any, source: Any, uncalculated: bool) -> str:
    value = cell.value
    lacks_result = (value is None and cell.data_type != "str") or (value == 0 and uncalculated)
    if source.data_type == "f" and lacks_result:
        cure = "recalculate and save the file in a spreadsheet program"
        return _doubtful(cell, source.value, "a formula without a saved result", cure)
    if value is None:
        return ""
    if cell.data_type == "e":
        return _doubtful(cell, value, "a spreadsheet's error", "repair its formula")
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(cell)
    is_iso = cell.number_format.lower().replace("\\", "").removesuffix(";@") == "yyyy-mm-dd"
    if is_iso and isinstance(value, datetime.date):
        return f"{value:%Y-%m-%d}"
    return _doubtful(cell, value, "a date or time, which 1/2 or 3:4 turns into", RETYPE)


def _number(cell: Any) -> str:
    plain = f"{plain_number(cell.value):f}"
    if abs(cell.value) >= 10**PRECISION:
        return _doubtful(cell, plain, f"a number that was cut to {PRECISION} digits", RETYPE)
    fault = f"a number that its format {cell.number_format} may show as another"
    cure = "give it the format General, or type what you mean as Text"
    return shown_number(cell.value, cell.number_format) or _doubtful(cell, plain, fault, cure)


def _doubtful(cell: Any, value: Any, fault: str, cure: str) -> DoubtfulCell:
    text = DoubtfulCell(value)
    text.doubt = f"cell {cell.coordinate} holds {text[:60]}, {fault}; {cure}"
    return text
