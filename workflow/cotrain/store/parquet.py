"""Versioned Parquet files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cotrain.errors import DamagedError
from cotrain.store.atomic import atomic
from cotrain.store.formats import FORMATS, check_format

FORMAT_KEY = b"cotrain_format"
METADATA = {FORMAT_KEY: str(FORMATS["rows"])}

Row = dict[str, Any]


def write_table(path: Path, table: pa.Table, checksums: bool = False) -> None:
    stamped = table.replace_schema_metadata((table.schema.metadata or {}) | METADATA)
    with atomic(path) as scratch:
        pq.write_table(stamped, scratch, write_page_checksum=checksums)


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], schema: pa.Schema = None) -> None:
    write_table(path, pa.Table.from_pylist(rows, schema))


def write_part(path: Path, rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> None:
    """Write unfinished work with checksums, since it has no record yet to be checked against."""
    write_table(path, pa.Table.from_pylist(rows, schema), checksums=True)


def read_table(path: Path, kind: str = "rows") -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            version = (file.schema_arrow.metadata or {}).get(FORMAT_KEY, b"1")
            check_format(path, kind, int(version))
            return file.read(use_threads=False)
    except (OSError, ValueError, pa.ArrowNotImplementedError) as error:
        if getattr(error, "errno", None):  # the file system's failure, and not the file's
            raise
        raise DamagedError(path, error) from None


def read_rows(path: Path) -> list[Row]:
    return read_table(path).to_pylist()


def join_files(path: Path, parts: Iterable[Path], schema: pa.Schema) -> None:
    """Join Parquet files, with one part in memory at a time. A column that one lacks is null."""
    with (
        atomic(path) as scratch,
        pq.ParquetWriter(scratch, schema.with_metadata(METADATA), compression="zstd") as writer,
    ):
        for part in parts:
            tables = [schema.empty_table(), read_table(part)]
            writer.write_table(pa.concat_tables(tables, promote_options="default"))
