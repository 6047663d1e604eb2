"""Versioned Parquet files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cotrain.store.atomic import atomic

METADATA = {"cotrain_format": "1"}

Row = dict[str, Any]


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], schema: pa.Schema = None) -> None:
    table = pa.Table.from_pylist(rows, schema).replace_schema_metadata(METADATA)
    with atomic(path) as scratch:
        pq.write_table(table, scratch)


def read_rows(path: Path) -> list[Row]:
    with pq.ParquetFile(path) as file:
        return file.read().to_pylist()


def join_files(path: Path, parts: Iterable[Path], schema: pa.Schema) -> None:
    """One part is in memory at a time."""
    with (
        atomic(path) as scratch,
        pq.ParquetWriter(scratch, schema.with_metadata(METADATA), compression="zstd") as writer,
    ):
        for part in parts:
            with pq.ParquetFile(part) as file:
                writer.write_table(file.read())
