"""Follow the jobs of a run through their logs, which a cluster's jobs write to the store too."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from cotrain.pipeline.plan import Job, Plan
from cotrain.pipeline.states import Standing, State
from cotrain.progress import WARNING, Reading, last_reading
from cotrain.store.entry import FAILED
from cotrain.store.lock import is_held

_TIME = re.compile(r"[\d-]{10} [\d:,]{12} ")


class Line(NamedTuple):
    """A line that a job has added to its log."""

    job: Job
    text: str
    reading: Reading | None

    @property
    def is_warning(self) -> bool:
        return self.text.startswith(WARNING)

    def __str__(self) -> str:
        return f"[{self.job.rule} {self.job.label}] {self.text}"


class Follower:
    """Keeps each job's standing, from Snakemake's events and from the logs of submitted jobs."""

    def __init__(self, plan: Plan, pending: Collection[str], due: Collection[str]) -> None:
        """Take the jobs that are out of date, and those of them that this run will compute."""
        self.plan, self.due = plan, due
        self.jobs: dict[str, Standing] = {}
        self.submitted: set[str] = set()
        self.have_logged: set[str] = set()  # in this run; the others' logs are an earlier one's
        self._seen = {key: plan.entry(key).attempt.log_lines() for key in due}
        for key in plan.jobs:
            self._set(key, "waiting" if key in pending else "done")

    @property
    def done(self) -> int:
        return sum(self.jobs[key].state == "done" for key in self.due)

    def submit(self, batch: str) -> None:
        self.submitted.add(batch)

    def end(self, batch: str, has_failed: bool) -> list[Line]:
        """Note that a batch's process is over, and return what its jobs have logged last."""
        self.submitted.discard(batch)
        lines = []
        for job in self.plan.batch(batch):
            lines += self._news(job)
            self._set(job.key, "failed" if has_failed else "done")
        return lines

    def poll(self) -> Iterator[Line]:
        """Look at the submitted jobs, and yield what they have logged since the last look."""
        for job in (job for batch in self.submitted for job in self.plan.batch(batch)):
            with suppress(OSError):  # the next look will do, if a shared disk has a hiccup
                self._set(
                    job.key, "running" if is_held(self.plan.entry(job.key).lock) else "waiting"
                )
                yield from self._news(job)

    def _set(self, key: str, state: State) -> None:
        self.jobs[key] = Standing(self.plan.jobs[key], self.plan.entry(key).attempt, state)

    def _news(self, job: Job) -> list[Line]:
        lines, seen = self.plan.entry(job.key).attempt.log_lines(), self._seen.get(job.key, [])
        self._seen[job.key] = lines
        # A job that starts afresh has a new log, so the lines seen before need not open it.
        known = len(
            list(takewhile(lambda pair: pair[0] == pair[1], zip(lines, seen, strict=False)))
        )
        self.have_logged |= {job.key} if lines[known:] else set()
        dated = ((line, _TIME.match(line)) for line in lines[known:])  # unlike a traceback's
        found = (Line(job, line[at.end() :], last_reading([line])) for line, at in dated if at)
        return [line for line in found if line.text != FAILED]
