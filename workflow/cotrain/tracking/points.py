"""The points of one arm and seed, as far as its jobs have come."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from cotrain.core.credit import group_by
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.specs import RoundSpec
from cotrain.store.parquet import read_rows
from cotrain.training.log import logged_files


@dataclass(frozen=True)
class Point:
    id: str  # by which it is known to have been sent
    step: int
    values: dict[str, float]


def sources_of(plan: Plan, run: Sequence[Snapshot], pending: Collection[str]) -> dict[str, str]:
    """Identify the result behind each part of a run's curves. One that is still to come has ""."""
    jobs = {
        f"start of {name}": weights.adapter or weights.base
        for name, weights in run[0].policies.items()
    }
    for snapshot in run:
        if snapshot.training:
            jobs[f"round {snapshot.round}"] = snapshot.training
        for name, scores in snapshot.scores.items():
            if name.endswith("-validation"):
                jobs[f"validation of round {snapshot.round}"] = scores
    keys = {place: ref.name for place, ref in jobs.items() if ref.kind == "job"}
    records = {key: plan.entry(key).record() for key in keys.values() if key not in pending}
    return {place: record.id if (record := records.get(key)) else "" for place, key in keys.items()}


def new_points(
    plan: Plan, run: Sequence[Snapshot], pending: Collection[str], sent: Collection[str]
) -> Iterator[Point]:
    """Yield each curve's new points in order, since TensorBoard joins them as they come."""
    for snapshot in run:
        if snapshot.training:
            yield from _training(plan, snapshot.training, pending, sent)
    awaited: set[str] = set()
    for snapshot in run:
        for name, scores in snapshot.scores.items():
            point = f"{name} in round {snapshot.round}"
            if scores.name in pending:
                awaited.add(name)
            if name.endswith("-validation") and name not in awaited and point not in sent:
                rows = read_rows(plan.path(scores / "metrics.parquet"))
                whole = (row for row in rows if not row["subset"])
                values = {f"validation/{r['role']}/{r['metric']}": r["value"] for r in whole}
                yield Point(point, _steps(plan, snapshot.training).stop - 1, values)


def _training(
    plan: Plan, training: Ref, pending: Collection[str], sent: Collection[str]
) -> Iterator[Point]:
    entry, steps = plan.entry(training.name), _steps(plan, training)
    is_stale = training.name in pending and entry.record()
    if is_stale or f"step {steps[-1]}" in sent:
        return
    rows = [row for file in logged_files(entry, "steps") for row in read_rows(file)]
    for own in group_by(sorted(rows, key=lambda row: row["step"]), lambda row: row["step"]):
        if (point := f"step {own[0]['step']}") not in sent:
            values = {f"train/{row['role']}/{row['metric']}": row["value"] for row in own}
            yield Point(point, own[0]["step"], values)


def _steps(plan: Plan, training: Ref | None) -> range:
    return (
        RoundSpec.model_validate(plan.jobs[training.name].settings).steps if training else range(1)
    )
