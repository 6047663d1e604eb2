"""Work through problems in shards, so that a killed job loses one shard at most."""

import logging
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import pyarrow as pa

from cotrain.core.problem import Problem
from cotrain.core.progress import Progress
from cotrain.errors import DamagedError
from cotrain.stages.context import Context
from cotrain.store.parquet import Row, read_table, write_part

# Fixed, because the shard decides what is batched together, and so the last bits of each logit.
SHARD_PROBLEMS = 64

log = logging.getLogger(__name__)


def in_shards(
    context: Context,
    problems: Sequence[Problem],
    compute: Callable[[Sequence[Problem]], list[Row]],
    schema: pa.Schema,
    name: str = "shard",
) -> list[Path]:
    shards = {
        start: context.entry.work / f"{name}-{start}.parquet"
        for start in range(0, len(problems), SHARD_PROBLEMS)
    }

    def write(path: Path, span: range) -> None:
        write_part(path, compute(problems[span.start : span.stop]), schema)

    fill_shards(context, "problem", len(problems), shards, write, read_table)
    return list(shards.values())


def fill_shards(
    context: Context,
    unit: str,
    total: int,
    shards: Mapping[int, Path],
    write: Callable[[Path, range], None],
    read: Callable[[Path], object],
) -> None:
    """Write those that cannot be read. `shards` are in order, by their first item."""
    spans = [range(start, end) for start, end in pairwise([*shards, total])]
    missing = [span for span in spans if not _is_whole(shards[span.start], read)]
    progress = Progress(unit, total, missing[0].start if missing else total)
    for span in missing:
        write(shards[span.start], span)
        context.checkpoint_saved(span.stop)
        progress.update(span.stop)


def _is_whole(shard: Path, read: Callable[[Path], object]) -> bool:
    try:
        read(shard)
    except FileNotFoundError:
        return False
    except DamagedError as damage:
        log.warning("%s; computing it again", damage)
        return False
    return True
