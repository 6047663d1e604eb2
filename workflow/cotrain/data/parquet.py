"""Parquet, which holds prepared problems, and the Parquet and Arrow files that users bring."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from cotrain.core.problem import Problem
from cotrain.data.table import Fields, Row, Table, narrowed, table_of
from cotrain.errors import UserError
from cotrain.store.atomic import atomic
from cotrain.store.formats import FORMATS
from cotrain.store.parquet import FORMAT_KEY, read_table
from cotrain.text import limits

TEXTS = ("id", "question", "answer", "solution", "subset", "test_setup", "entry_point")
LISTS = ("aliases", "supporting_ids", "supporting_titles", "choices", "tests")
SCHEMA = pa.schema(
    dict.fromkeys(TEXTS, pa.string()) | dict.fromkeys(LISTS, pa.list_(pa.string())),
    metadata={FORMAT_KEY: str(FORMATS["problems"])},
)
CELLS = ("columns", "written")  # as JSON, which keeps their types
# Written only where some problem has them.
FURTHER = {
    "messages": pa.list_(pa.list_(pa.string())),
    "is_chat": pa.bool_(),
    "soft_label": pa.float64(),
    **dict.fromkeys(("chosen", "rejected", *CELLS), pa.string()),
}
BATCH_ROWS = 256
GROUP_ROWS = 8192


def write_problems(path: Path, problems: Sequence[Problem]) -> None:
    blank = Problem("", "")
    used = [
        (name, kind)
        for name, kind in FURTHER.items()
        if any(getattr(problem, name) != getattr(blank, name) for problem in problems)
    ]
    schema = pa.schema([*SCHEMA, *used], SCHEMA.metadata)
    with atomic(path) as scratch, pq.ParquetWriter(scratch, schema) as writer:
        for start in range(0, len(problems), GROUP_ROWS):  # so that no copy of all is in memory
            part = problems[start : start + GROUP_ROWS]
            cells = {name: [_stored(problem, name) for problem in part] for name in schema.names}
            writer.write_batch(pa.RecordBatch.from_pydict(cells, schema))


def _stored(problem: Problem, name: str) -> Any:
    value = getattr(problem, name)
    return json.dumps(value, default=str) if name in CELLS else value


def read_problems(path: Path) -> list[Problem]:
    """Earlier formats only lack columns."""
    table = read_table(path, "problems")
    if FORMAT_KEY not in (table.schema.metadata or {}):
        raise UserError(
            f"{path}: not problems prepared by this version of cotrain "
            f"(format none, expected {FORMATS['problems']})"
        )
    return list(map(_problem, table.to_pylist()))


def _problem(row: Row) -> Problem:
    chat = tuple(map(tuple, row.pop("messages", ())))
    cells = {name: json.loads(row[name]) for name in CELLS if name in row}
    lists: Row = {name: tuple(row.get(name, ())) for name in LISTS}
    return Problem(**row | lists | cells, messages=chat)


def read_arrow_table(stream: IO[bytes], name: str, fields: Fields) -> Table:
    """Read a user's Parquet or Arrow file."""
    rows: list[Row] = []
    size = 0
    for batch in read_batches(stream, name):
        limits.check_size(size := size + batch.nbytes, limits.TABLE_BYTES, name)
        limits.check_cells((len(rows) + len(batch)) * batch.num_columns, name)
        rows += (narrowed(row, fields) for row in arrow_rows(batch, name))
    return table_of(name, rows)


def read_batches(stream: IO[bytes], name: str) -> Iterator[pa.RecordBatch]:
    stream.seek(0)
    magic = stream.read(4)
    stream.seek(0)
    try:
        if magic == b"ARRO":
            yield from pa.ipc.open_file(stream).read_all().to_batches(BATCH_ROWS)
        elif magic == b"\xff" * 4:
            yield from pa.ipc.open_stream(stream)
        else:
            file = pq.ParquetFile(stream, buffer_size=limits.MIB, pre_buffer=False)
            yield from file.iter_batches(BATCH_ROWS, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{name}: cannot read it as Parquet or Arrow ({error})") from None


def arrow_rows(batch: pa.RecordBatch | pa.Table, name: str) -> list[Row]:
    for index, column in enumerate(batch.schema):
        if batch.column_names.count(column.name) > 1:
            raise UserError(f"{name}: several columns are named '{column.name}'")
        if pa.types.is_float32(column.type):
            # Widened directly, 0.1 would become 0.10000000149011612.
            widened = batch[index].cast(pa.string()).cast(pa.float64())
            batch = batch.set_column(index, column.name, widened)
    return batch.to_pylist()
