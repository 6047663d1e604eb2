"""How far each arm and seed of a study has come, and why a job has failed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path

from cotrain.console.text import columns, printable
from cotrain.core.credit import group_by
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.pipeline.states import Standing
from cotrain.store.atomic import read_json

LOG_LINES = 15

Standings = Mapping[str, Standing]  # by key


@dataclass(frozen=True)
class RunProgress:
    """The progress of one arm and seed."""

    snapshots: Sequence[Snapshot]
    jobs: Standings
    kin: Sequence[Snapshot]  # of all the arm's seeds

    @property
    def name(self) -> tuple[str, str]:
        return self.snapshots[0].arm, str(self.snapshots[0].seed)

    @property
    def rounds(self) -> list[Standing]:
        return self._rounds(self.snapshots)

    @property
    def trained(self) -> int:
        return sum(standing.state == "done" for standing in self.rounds)

    @property
    def evaluated(self) -> int:
        scored = (snapshot.scores.values() for snapshot in self.snapshots)
        return sum(all(self.jobs[ref.name].state == "done" for ref in refs) for refs in scored)

    @property
    def running(self) -> Standing | None:
        return next((standing for standing in self.rounds if standing.state == "running"), None)

    @property
    def share(self) -> float:
        """Return the share of its rounds that is trained."""
        begun = (standing.reading for standing in self.rounds if standing.state != "done")
        parts = sum(reading.done / reading.total for reading in begun if reading)
        return (self.trained + parts) / len(self.rounds) if self.rounds else 1

    @property
    def left(self) -> str:
        """Estimate the time of its remaining steps, by its latest round or another seed's."""
        if not (due := [standing for standing in self.rounds if standing.state != "done"]):
            return "none"
        known = reversed([*self._rounds(self.kin), *self.rounds])
        if not (usual := next(filter(None, (standing.reading for standing in known)), None)):
            return "unknown"
        # A first round may be longer by its warm-up, so later ones go by their own length.
        steps = sum(
            own.total - own.done if (own := standing.reading) else min(standing.steps, usual.total)
            for standing in due
        )
        return str(timedelta(seconds=round(usual.pace * steps)))

    @property
    def validation(self) -> str:
        """Give the task's first metric at the start, and in the latest round that is scored."""
        name = next((n for n in self.snapshots[0].scores if n.endswith("-validation")), None)
        scored = (self.jobs[s.scores[name].name] for s in self.snapshots if name in s.scores)
        done = [standing for standing in scored if standing.state == "done"]
        firsts = [_first_metric(own.entry.folder) for own in done[:1] + done[1:][-1:]]
        values = " to ".join(f"{value:.3g}" for _, value in firsts)
        return f"{firsts[0][0]} {values}" if firsts else "unknown"

    def _rounds(self, snapshots: Sequence[Snapshot]) -> list[Standing]:
        return [self.jobs[snapshot.training.name] for snapshot in snapshots if snapshot.training]


def runs_of(plan: Plan, jobs: Standings) -> list[RunProgress]:
    return [
        RunProgress(run, jobs, of_arm)
        for of_arm in group_by(plan.snapshots, lambda snapshot: snapshot.arm)
        for run in group_by(of_arm, lambda snapshot: snapshot.seed)
    ]


def run_lines(plan: Plan, jobs: Standings) -> list[str]:
    """Return a table with a row for each arm and seed."""
    rows = [["arm", "seed", "trained", "evaluated", "training left", "validation"]]
    for run in runs_of(plan, jobs):
        shares = f"{run.trained}/{len(run.rounds)}", f"{run.evaluated}/{len(run.snapshots)}"
        rows.append([*run.name, *shares, run.left, run.validation])
    return columns(rows)


def job_lines(standing: Standing) -> Iterator[str]:
    """Describe a job that is running, was killed or has failed."""
    job, entry, reading = standing.job, standing.entry, standing.reading
    yield f"\n{standing.state}: {job.rule} {job.label}" + (f", {reading}" if reading else "")
    if standing.state == "stopped":
        yield "  It was killed, and goes on from its last checkpoint when it is run again."
    if standing.state == "failed":
        refused = entry.refusal.exists()
        lines = (
            read_json(entry.refusal).splitlines() if refused else _last_frames(entry.log_lines())
        )
        yield from (f"  {printable(line)}" for line in lines)
    if standing.state != "running" and entry.log.exists():
        yield f"  log: {entry.log}"


def _last_frames(log_lines: Sequence[str]) -> Sequence[str]:
    """Return the end of a log, from the start of a traceback's frame if it has one."""
    last = log_lines[-LOG_LINES:]
    return list(dropwhile(lambda line: not line.startswith("  File "), last)) or last


def _first_metric(folder: Path) -> tuple[str, float]:
    file = folder / "metrics.parquet"
    return _read_first_metric(file, file.stat().st_mtime_ns)


@lru_cache(maxsize=4096)
def _read_first_metric(file: Path, modified: int) -> tuple[str, float]:
    from cotrain.store.parquet import read_rows  # slow, and not needed for planning

    first = read_rows(file)[0]
    return first["metric"], first["value"]
