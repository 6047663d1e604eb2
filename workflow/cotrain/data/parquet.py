"""Parquet: the format of prepared problems, and one that users bring."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cotrain.core.problem import Problem
from cotrain.data.table import Table
from cotrain.errors import UserError
from cotrain.store.atomic import atomic

FORMAT_KEY = b"cotrain_format"
FORMAT = b"1"
SCHEMA = pa.schema(
    [(column, pa.string()) for column in ("id", "question", "answer", "solution")],
    metadata={FORMAT_KEY: FORMAT},
)


def write_problems(path: Path, problems: Sequence[Problem]) -> None:
    with atomic(path) as scratch:
        pq.write_table(pa.Table.from_pylist(list(map(asdict, problems)), SCHEMA), scratch)


def read_problems(path: Path) -> list[Problem]:
    table = _read(path, str(path))
    found = (table.schema.metadata or {}).get(FORMAT_KEY, b"none")
    if found != FORMAT:
        raise UserError(
            f"{path}: not problems prepared by this version of cotrain "
            f"(format {found.decode()}, expected {FORMAT.decode()})"
        )
    return [Problem(**row) for row in table.to_pylist()]


def read_parquet_table(content: bytes, name: str) -> Table:
    return from_arrow(_read(pa.BufferReader(content), name), name)


def from_arrow(table: pa.Table, name: str) -> Table:
    for index, column in enumerate(table.schema):
        if table.column_names.count(column.name) > 1:
            raise UserError(f"{name}: several columns are named '{column.name}'")
        if pa.types.is_float32(column.type):
            # Widened directly, 0.1 would become 0.10000000149011612.
            widened = table[index].cast(pa.string()).cast(pa.float64())
            table = table.set_column(index, column.name, widened)
    return Table(name, table.column_names, table.to_pylist())


def _read(source: Path | pa.BufferReader, name: str) -> pa.Table:
    try:
        with pq.ParquetFile(source) as file:
            return file.read(use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{name}: cannot read it as Parquet ({error})") from None
