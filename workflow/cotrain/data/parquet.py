"""Parquet: the format of prepared problems, and one that users bring."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cotrain.core import limits
from cotrain.core.problem import Problem
from cotrain.data.table import Fields, Table
from cotrain.errors import UserError
from cotrain.store.atomic import atomic
from cotrain.store.formats import FORMATS
from cotrain.store.parquet import FORMAT_KEY, read_table

TEXTS = ("id", "question", "answer", "solution", "subset", "test_setup", "entry_point")
LISTS = ("aliases", "supporting_ids", "supporting_titles", "choices", "tests")
SCHEMA = pa.schema(
    dict.fromkeys(TEXTS, pa.string()) | dict.fromkeys(LISTS, pa.list_(pa.string())),
    metadata={FORMAT_KEY: str(FORMATS["problems"])},
)
BATCH_ROWS = 1024


def write_problems(path: Path, problems: Sequence[Problem]) -> None:
    # In batches, because an array that grows to the whole column takes twice its size.
    batches = [
        pa.RecordBatch.from_pydict(
            {name: [getattr(problem, name) for problem in part] for name in SCHEMA.names}, SCHEMA
        )
        for part in (problems[at : at + BATCH_ROWS] for at in range(0, len(problems), BATCH_ROWS))
    ]
    with atomic(path) as scratch:
        pq.write_table(pa.Table.from_batches(batches, SCHEMA), scratch)


def read_problems(path: Path) -> list[Problem]:
    """Earlier formats only lack columns."""
    table = read_table(path, "problems")
    if FORMAT_KEY not in (table.schema.metadata or {}):
        raise UserError(
            f"{path}: not problems prepared by this version of cotrain "
            f"(format none, expected {FORMATS['problems']})"
        )
    return [
        Problem(**row | {name: tuple(row.get(name, ())) for name in LISTS})
        for row in table.to_pylist()
    ]


def read_parquet_table(stream: IO[bytes], name: str, fields: Fields) -> Table:
    with _open(stream, name) as file:
        layout = file.metadata
        limits.check_cells(layout.num_rows * len(file.schema_arrow), name)
        size = sum(layout.row_group(at).total_byte_size for at in range(layout.num_row_groups))
        limits.check_size(size, limits.TABLE_BYTES, name)
        batches = [
            narrowed(pa.Table.from_batches([batch]), fields)
            for batch in file.iter_batches(BATCH_ROWS, use_threads=False)
        ]
    return from_arrow(pa.concat_tables(batches) if batches else pa.table({}), name)


def narrowed(table: pa.Table, fields: Fields) -> pa.Table:
    for index, column in enumerate(table.schema):
        if column.name in fields and pa.types.is_struct(column.type):
            names = [field.name for field in column.type if field.name in fields[column.name]]
            parts = [pc.struct_field(table[index], name) for name in names]
            kept = pc.make_struct(*parts, field_names=names) if names else pa.nulls(len(table))
            table = table.set_column(index, column.name, kept)
    return table


def from_arrow(table: pa.Table, name: str) -> Table:
    for index, column in enumerate(table.schema):
        if table.column_names.count(column.name) > 1:
            raise UserError(f"{name}: several columns are named '{column.name}'")
        if pa.types.is_float32(column.type):
            # Widened directly, 0.1 would become 0.10000000149011612.
            widened = table[index].cast(pa.string()).cast(pa.float64())
            table = table.set_column(index, column.name, widened)
    return Table(name, table.column_names, table.to_pylist())


@contextmanager
def _open(source: IO[bytes], name: str) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(source) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{name}: cannot read it as Parquet ({error})") from None
