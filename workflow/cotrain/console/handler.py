"""The logger plugin through which `cotrain run` hears of Snakemake's jobs."""

import logging
import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from threading import Event, RLock, Thread

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from cotrain.console.closing import after_failure, after_success
from cotrain.console.following import Follower
from cotrain.console.views import LiveView, PlainView
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.states import standings
from cotrain.progress import FOLLOWED_VARIABLE

SECONDS_BETWEEN_LOOKS = 1
ON_INTERRUPT = "on user request"
# Snakemake's errors that only say that a job has failed.
AFTER_ANY_FAILED_JOB = re.compile(
    "CalledProcessError|Exiting because a job execution failed|At least one job did not complete"
)


class LogHandler(LogHandlerBase):
    """Shows a run's progress in place of Snakemake's text, which still goes to its own log."""

    writes_to_file = needs_rulegraph = has_formatter = False
    has_filter = True  # or --quiet would hide the events
    verbose = False  # if set, Snakemake and the jobs print as they do without this plugin
    latest: "LogHandler | None" = None  # Snakemake makes it, and tells nobody

    def __post_init__(self) -> None:
        type(self).latest = self
        self._follower: Follower | None = None
        self._view: PlainView | LiveView | None = None
        self._guard = RLock()
        self._batches: dict[int, str] = {}  # by Snakemake's id
        self._failed: dict[str, str] = {}  # by batch, what the executor says
        self._held: list[logging.LogRecord] = []  # Snakemake's own text
        self._was_interrupted = False
        self.dry_run: list[str] = []  # what one ends with
        self.snakemakes_logs: Collection[str] = ()

    @property
    def writes_to_stream(self) -> bool:
        return not self.verbose

    def emit(self, record: logging.LogRecord) -> None:
        event, facts = getattr(record, "event", None), vars(record)
        with self._guard:
            if not (follower := self._follower):
                self._held.append(record)
            elif event == LogEvent.JOB_INFO and (batch := facts["wildcards"].get("key")):
                self._batches[facts["jobid"]] = batch
                if self._failed.pop(batch, None) is not None and self._view:
                    job = follower.plan.jobs[batch]
                    self._view.say(f"[{job.rule} {job.label}] is tried again")
                follower.submit(batch)
            elif event in (LogEvent.JOB_FINISHED, LogEvent.JOB_ERROR):
                if batch := self._batches.get(facts.get("job_id", facts.get("jobid", -1))):
                    self._end(follower, batch, event == LogEvent.JOB_ERROR, facts)
            elif ON_INTERRUPT in record.getMessage():
                self._was_interrupted = True
            elif record.levelno >= logging.ERROR:
                self._held += [] if AFTER_ANY_FAILED_JOB.search(record.getMessage()) else [record]
            elif record.levelno >= logging.WARNING and _is_a_plugins(record) and self._view:
                self._view.say(record.getMessage().strip())

    def _end(
        self, follower: Follower, batch: str, has_failed: bool, facts: dict[str, object]
    ) -> None:
        lines, job = follower.end(batch, has_failed), follower.plan.jobs[batch]
        if has_failed:
            self._failed[batch] = str(facts.get("rule_msg") or "").strip()
        if view := self._view:
            view.show(follower, lines)
            if has_failed or isinstance(view, PlainView):
                ending = f"done, {follower.done} of {len(follower.due)}"
                if has_failed:
                    ending = f"failed. {self._failed[batch]}".splitlines()[0].strip(". ")
                view.say(f"[{job.rule} {job.label}] {ending}")

    @contextmanager
    def following(
        self, plan: Plan, pending: Collection[str], due: Collection[str], is_local: bool
    ) -> Iterator[None]:
        """Show the progress of the jobs `due` while this block runs them."""
        with self._guard:
            self._held = [record for record in self._held if record.levelno >= logging.ERROR]
            follower = self._follower = Follower(plan, pending, due)
        if self.verbose:
            yield
            return
        if is_local:
            os.environ[FOLLOWED_VARIABLE] = "1"
        is_over = Event()

        def look() -> None:
            while not is_over.wait(SECONDS_BETWEEN_LOOKS):
                with self._guard:
                    view.show(follower, list(follower.poll()))

        is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        with LiveView() if is_live else PlainView() as view:
            view.say(f"{plan.study}: {len(due) or 'no'} job{'s' * (len(due) != 1)} to run")
            self._view, watcher = view, Thread(target=look, daemon=True)
            watcher.start()
            try:
                yield
            finally:
                is_over.set()
                watcher.join()
                with self._guard:  # later events may still be on their way
                    self._view = None if is_live else view

    def closing_lines(self, has_succeeded: bool, command: str) -> Iterator[str]:
        """Yield what the run ends with, once Snakemake has returned."""
        held = [] if self.verbose else [self.format(record) for record in self._held]
        if not self._follower:  # no run began, so Snakemake's text is all there is to say
            yield from held + self.dry_run * has_succeeded
            return
        plan = self._follower.plan
        jobs = standings(plan)
        if has_succeeded:
            yield from after_success(plan, jobs)
            return
        if self._was_interrupted:
            yield "\nThe run was interrupted."
        else:
            yield from after_failure(self._follower, jobs, self._failed, held)
            yield from (f"\nSnakemake's log is {log}" for log in self.snakemakes_logs)
        yield f"Finished work is kept. To go on, run: {command}"


def _is_a_plugins(record: logging.LogRecord) -> bool:
    """Return whether it comes from an executor, whose warnings are about the user's cluster."""
    return "snakemake_executor_plugin_" in record.pathname
