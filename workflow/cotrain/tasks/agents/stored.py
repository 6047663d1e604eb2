"""Stored segments, as Parquet with one row each."""

from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter

from cotrain.core.segments import Segment
from cotrain.store.parquet import Row, read_rows

FILE = "segments.parquet"
_VIEW = pa.struct({"observation": pa.string(), "actions": pa.list_(pa.string())})
_MOVE = {"view": _VIEW, "text": pa.string(), "reward": pa.float64(), "hands_back": pa.bool_()}
SCHEMA = pa.schema(
    {
        "variation": pa.string(),
        "source": pa.string(),
        "level": pa.string(),
        "goal": pa.string(),
        "moves": pa.list_(pa.struct(_MOVE)),
        "sequel": _VIEW,
    }
)
SEGMENTS = TypeAdapter(list[Segment])


def segment_row(segment: Segment, variation: str | None = None) -> Row:
    return asdict(segment) | {"variation": variation}


def read_segments(folder: Path) -> list[Segment]:
    return SEGMENTS.validate_python(read_rows(folder / FILE))
