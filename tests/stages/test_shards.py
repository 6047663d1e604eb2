import time

import pyarrow as pa
import pytest

from cotrain.core.problem import Problem
from cotrain.runtime.context import Context
from cotrain.runtime.shards import in_shards
from cotrain.store.parquet import read_rows
from studies import keys, plan_of

SCHEMA = pa.schema({"problem_id": pa.string(), "kind": pa.string()})
PROBLEMS = [Problem(id=str(number), question="?", answer="1") for number in range(700)]


def sharded(results, gpus, seconds=0):
    """Returns the shards' files, and the size of each batch that was computed."""
    plan = plan_of(results, {"compute.checkpoint_seconds": seconds})
    context, sizes = Context(plan, keys(plan, "generate_turns")[0]), []
    context.gpus = gpus

    def compute(batch):
        sizes.append(len(batch))
        return [{"problem_id": p.id, "kind": kind} for kind in ("greedy", "probe") for p in batch]

    return in_shards(context, PROBLEMS, compute, SCHEMA), sizes


@pytest.mark.parametrize(("gpus", "expected"), [(1, [64, 256, 256, 124]), (2, [64, 512, 124])])
def test_gpus_get_larger_batches_and_write_the_same_shards(tmp_path, gpus, expected):
    on_cpu, sizes = sharded(tmp_path / "cpu", 0)
    assert sizes == [64] * 10 + [60]
    on_gpus, sizes = sharded(tmp_path / "gpu", gpus)
    assert sizes == expected
    assert [file.name for file in on_gpus] == [f"shard-{n}.parquet" for n in range(0, 700, 64)]
    assert list(map(read_rows, on_gpus)) == list(map(read_rows, on_cpu))


def test_gpus_compute_only_the_shards_that_a_cpu_left_missing(tmp_path):
    files, _ = sharded(tmp_path, 0)
    expected = list(map(read_rows, files))
    for number in (1, 4, 9, 10):
        files[number].unlink()
    assert sharded(tmp_path, 1) == (files, [64, 188])
    assert list(map(read_rows, files)) == expected


def test_gpus_get_all_that_they_finish_between_two_checkpoints(tmp_path):
    assert sharded(tmp_path / "gpu", 1, seconds=10**6)[1] == [64, 636]
    assert sharded(tmp_path / "cpu", 0, seconds=10**6)[1] == [64] * 10 + [60]


def test_time_spent_on_shards_does_not_count_as_a_slow_save(tmp_path, monkeypatch):
    plan = plan_of(tmp_path, {"compute.checkpoint_seconds": 600})
    context, started = Context(plan, keys(plan, "generate_turns")[0]), time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: started + 360)
    context.checkpoint_saved(64)
    assert context.interval == 600
