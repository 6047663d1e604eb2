"""The two ways to show a run's progress: plain lines for a file, and a live table."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from threading import Thread
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from cotrain.console.following import Follower, Line
from cotrain.console.runs import RunProgress, runs_of
from cotrain.console.text import printable
from cotrain.progress import WHEREABOUTS

SECONDS_BETWEEN_READINGS = 30  # of one job, in plain lines
BAR_WIDTH = 20


class PlainView(ExitStack):
    """Prints what jobs log, with fewer of their progress lines, and each device once."""

    def __init__(self) -> None:
        super().__init__()
        self._next_reading: dict[str, float] = {}
        self._places: set[str] = set()

    def say(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    def show(self, follower: Follower, lines: Iterable[Line]) -> None:
        for line in lines:
            if self._is_news(line):
                self.say(str(line))

    def _is_news(self, line: Line) -> bool:
        if line.text.startswith(WHEREABOUTS):
            is_new = line.text not in self._places
            self._places.add(line.text)
            return is_new
        if not (reading := line.reading):
            return True
        if reading.done == reading.total:
            return bool(reading.detail)
        now = time.monotonic()
        if is_due := now >= self._next_reading.get(line.job.key, now):
            self._next_reading[line.job.key] = now + SECONDS_BETWEEN_READINGS
        return is_due and bool(reading.detail or reading.left)


class LiveView(ExitStack):
    """Redraws a table of the runs. Warnings, and all that jobs print, scroll above it."""

    def __init__(self) -> None:
        super().__init__()
        self._started = time.monotonic()
        terminal = self.enter_context(os.fdopen(os.dup(2), "w", errors="replace"))
        self._console = Console(file=terminal, highlight=False, markup=False, emoji=False)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.enter_context(self._live)
        self.enter_context(self._printing_above())

    def say(self, text: str) -> None:
        self._console.print(Text(printable(text)), soft_wrap=True)

    def show(self, follower: Follower, lines: Iterable[Line]) -> None:
        for line in lines:
            if line.is_warning:
                self.say(str(line))
        elapsed = timedelta(seconds=round(time.monotonic() - self._started))
        with suppress(OSError):  # a result may reach a shared disk later than the news of it
            self._live.update(progress_table(follower, elapsed, self._console.height), refresh=True)

    @contextmanager
    def _printing_above(self) -> Iterator[None]:
        """Give jobs a pipe in place of the terminal, where their text would break the table."""

        def relay(stream: TextIO) -> None:
            with stream:
                for text in stream:
                    self.say(text.rstrip("\n"))

        reader, writer = os.pipe()
        before = {number: os.dup(number) for number in (1, 2) if os.isatty(number)}
        for number in before:
            os.dup2(writer, number)
        os.close(writer)
        thread = Thread(target=relay, args=[os.fdopen(reader, errors="replace")], daemon=True)
        thread.start()
        try:
            yield
        finally:
            for number, original in before.items():
                os.dup2(original, number)
                os.close(original)
            thread.join(timeout=1)  # a tracker's process may hold the pipe for longer


def progress_table(follower: Follower, elapsed: timedelta, height: int) -> RenderableType:
    """Draw the runs that fit into a terminal's height, the busy ones first, and the busy jobs."""
    busy = [standing for standing in follower.jobs.values() if standing.state == "running"]
    runs = runs_of(follower.plan, follower.jobs)
    jobs = [
        Text(printable(f"{own.job.rule} {own.job.label}: {own.reading or 'starting'}"), "dim")
        for own in busy[: max(height // 8, 1)]
    ]
    room = max(height - 4 - 3 * len(jobs), 1)
    ranked = sorted(runs, key=lambda run: (not run.running, run.share == 1))
    names = "arm", "seed", "", "rounds", "training left", "validation"
    table = Table(*(Column(name, no_wrap=True) for name in names), box=None, pad_edge=False)
    for run in ranked[:room] if len(runs) > room else runs:
        table.add_row(*_cells(run))
    queued = len(follower.submitted) - len(busy)
    title = f"{follower.plan.study}: {follower.done} of {len(follower.due)} jobs done, {elapsed}"
    title += f", {queued} starting or queued" * (queued > 0)
    title += f", {len(runs) - room} more runs" * (len(runs) > room)
    return Group(Text(title, "bold"), table, *jobs)


def _cells(run: RunProgress) -> list[RenderableType]:
    texts = *run.name, f"{run.trained}/{len(run.rounds)}", run.left, run.validation
    cells: list[RenderableType] = [Text(printable(text)) for text in texts]
    return [*cells[:2], ProgressBar(1, run.share, width=BAR_WIDTH), *cells[2:]]
