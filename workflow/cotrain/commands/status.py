"""Each run's progress, its time left, and why a job failed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from cotrain.commands.terminal import columns, printable
from cotrain.core.credit import group_by
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.specs import RoundSpec
from cotrain.pipeline.states import Standing, standings
from cotrain.store.atomic import read_json
from cotrain.store.parquet import read_rows

LOG_LINES = 15


def describe(plan: Plan) -> Iterator[str]:
    jobs = standings(plan)
    counts = Counter(standing.state for standing in jobs.values())
    others = "".join(f", {count} {state}" for state, count in counts.items() if state != "done")
    yield f"{plan.study}: {counts['done']} of {len(jobs)} jobs done{others}\n"
    runs = group_by(plan.snapshots, lambda snapshot: (snapshot.arm, snapshot.seed))
    header = ["arm", "seed", "trained", "evaluated", "training left", "validation"]
    yield from columns([header, *(_row(run, runs, jobs) for run in runs)])
    for standing in jobs.values():
        if standing.state in ("running", "stopped", "failed"):
            yield from _job(standing)
    if counts["done"] == len(jobs):
        yield f"\nThe report is {plan.folder / 'report' / 'index.html'}"


def _row(
    run: Sequence[Snapshot], runs: Sequence[Sequence[Snapshot]], jobs: Mapping[str, Standing]
) -> list[str]:
    rounds = _rounds(run, jobs)
    trained = sum(standing.state == "done" for standing in rounds)
    evaluated = sum(all(jobs[ref.name].state == "done" for ref in s.scores.values()) for s in run)
    # A run that has not begun is likely to go as fast as its arm's other seeds.
    kin = [job for other in runs if other[0].arm == run[0].arm for job in _rounds(other, jobs)]
    pace = next((r.pace for job in reversed([*kin, *rounds]) if (r := job.reading)), None)
    if trained == len(rounds):
        left = "none"
    elif pace is None:
        left = "unknown"
    else:
        left = str(timedelta(seconds=round(pace * sum(map(_steps_left, rounds)))))
    shares = f"{trained}/{len(rounds)}", f"{evaluated}/{len(run)}"
    return [run[0].arm, str(run[0].seed), *shares, left, _validation(run, jobs)]


def _validation(run: Sequence[Snapshot], jobs: Mapping[str, Standing]) -> str:
    """Give the task's first metric at the start, and in the latest round that has been scored."""
    name = next((name for name in run[0].scores if name.endswith("-validation")), None)
    scored = (jobs[s.scores[name].name] for s in run if name in s.scores)
    done = [standing.entry for standing in scored if standing.state == "done"]
    rows = [read_rows(entry.folder / "metrics.parquet")[0] for entry in done[:1] + done[1:][-1:]]
    values = " to ".join(f"{row['value']:.3g}" for row in rows)
    return f"{rows[0]['metric']} {values}" if rows else "unknown"


def _rounds(run: Sequence[Snapshot], jobs: Mapping[str, Standing]) -> list[Standing]:
    return [jobs[snapshot.training.name] for snapshot in run if snapshot.training]


def _steps_left(standing: Standing) -> int:
    if standing.state == "done":
        return 0
    if reading := standing.reading:
        return reading.total - reading.done
    return len(RoundSpec.model_validate(standing.job.settings).steps)


def _job(standing: Standing) -> Iterator[str]:
    job, entry, reading = standing.job, standing.entry, standing.reading
    yield f"\n{standing.state}: {job.rule} {job.label}" + (f", {reading}" if reading else "")
    if standing.state == "stopped":
        yield "  It was killed, and goes on from its last checkpoint when it is run again."
    if standing.state == "failed":
        refused = entry.refusal.exists()
        lines = read_json(entry.refusal).splitlines() if refused else entry.log_lines()[-LOG_LINES:]
        yield from (f"  {printable(line)}" for line in lines)
    if standing.state != "running":
        yield f"  log: {entry.log}"
