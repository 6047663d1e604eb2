"""Work through problems in shards, so that a killed job keeps those that it has finished."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import pyarrow as pa

from cotrain.core.problem import Problem
from cotrain.errors import DamagedError
from cotrain.progress import Progress
from cotrain.runtime.context import Context
from cotrain.store.parquet import Row, read_table, write_part

# Fixed, because the shard decides what is batched together, and so the last bits of each logit.
SHARD_PROBLEMS = 64
# One shard would leave vLLM's batches half empty, so GPUs get at least this many, and as many as
# they finish between two checkpoints. There the last bits vary anyway.
SHARDS_PER_GPU = 4

log = logging.getLogger(__name__)


def in_shards(
    context: Context,
    problems: Sequence[Problem],
    compute: Callable[[Sequence[Problem]], list[Row]],
    schema: pa.Schema,
    name: str = "shard",
) -> list[Path]:
    """Compute the rows of the shards that are missing, and return the files of all shards.

    On GPUs `compute` gets several shards at once, so there its rows need a `problem_id`.
    """
    shards = {
        start: context.entry.work / f"{name}-{start}.parquet"
        for start in range(0, len(problems), SHARD_PROBLEMS)
    }

    def write(spans: Sequence[range]) -> None:
        rows = compute([problems[index] for span in spans for index in span])
        for span in spans:
            ids = {problems[index].id for index in span}
            own = rows if len(spans) == 1 else [row for row in rows if row["problem_id"] in ids]
            write_part(shards[span.start], own, schema)

    _fill(context, "problem", len(problems), shards, write, read_table, context.gpus)
    return list(shards.values())


def fill_shards(
    context: Context,
    unit: str,
    total: int,
    shards: Mapping[int, Path],
    write: Callable[[Path, range], None],
    read: Callable[[Path], object],
) -> None:
    """Write the shards that cannot be read, one by one. They are in order, by their first item."""
    _fill(context, unit, total, shards, lambda one: write(shards[one[0].start], one[0]), read, 0)


def _fill(
    context: Context,
    unit: str,
    total: int,
    shards: Mapping[int, Path],
    write: Callable[[Sequence[range]], None],
    read: Callable[[Path], object],
    gpus: int,  # that take several shards at once
) -> None:
    spans = [range(start, end) for start, end in pairwise([*shards, total])]
    missing = [span for span in spans if not _is_whole(shards[span.start], read)]
    progress = Progress(unit, total, missing[0].start if missing else total)
    size = 1  # at first, so that an attempt with time for one shard saves progress
    while missing:
        batch, missing, started = missing[:size], missing[size:], time.monotonic()
        write(batch)
        if gpus:
            pace = (time.monotonic() - started) / len(batch)
            size = max(SHARDS_PER_GPU * gpus, int(context.interval / pace))
        context.checkpoint_saved(batch[-1].stop)
        progress.update(batch[-1].stop)


def _is_whole(shard: Path, read: Callable[[Path], object]) -> bool:
    try:
        read(shard)
    except FileNotFoundError:
        return False
    except DamagedError as damage:
        log.warning("%s; computing it again", damage)
        return False
    return True
