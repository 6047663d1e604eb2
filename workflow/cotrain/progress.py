"""Progress as log lines, which read well in a SLURM log and among parallel jobs."""

import logging
import re
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

SECONDS_BETWEEN_LINES = 5
# Set for local jobs whose logs the console follows, so that they do not print each line as well.
FOLLOWED_VARIABLE = "COTRAIN_FOLLOWED"
WHEREABOUTS = "running on"  # opens the line with a job's machine and devices
WARNING = "warning: "  # opens a warning's line in a job's log

_LINE = re.compile(r"[\d-]+ [\d:,]+ (\w+) (\d+)/(\d+), [^;]+ left at ([\d.e+-]+) s each;? ?(.*)")

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    unit: str
    done: int
    total: int
    pace: float  # seconds a unit
    detail: str = ""

    @property
    def left(self) -> timedelta:
        return timedelta(seconds=round(self.pace * (self.total - self.done)))

    def __str__(self) -> str:
        count = f"{self.unit} {self.done}/{self.total}, {self.left} left at {self.pace:.3g} s each"
        return f"{count}; {self.detail}" if self.detail else count


def last_reading(log_lines: Sequence[str]) -> Reading | None:
    for line in reversed(log_lines):
        if match := _LINE.match(line):
            return Reading(match[1], int(match[2]), int(match[3]), float(match[4]), match[5])
    return None


class Progress:
    def __init__(self, unit: str, total: int, done: int = 0) -> None:
        self._unit, self._total, self._first = unit, total, done
        self._started = time.monotonic()
        self._next_line = self._started
        if done:
            log.info("resuming after %s %d of %d", unit, done, total)

    def update(self, done: int, detail: str = "", at_most: int | None = None) -> None:
        """Log a line now and then. `at_most` is the total, where a budget will end work sooner."""
        now, total = time.monotonic(), min(self._total, at_most or self._total)
        if now < self._next_line and done < total:
            return
        self._next_line = now + SECONDS_BETWEEN_LINES
        pace = (now - self._started) / (done - self._first)
        log.info("%s", Reading(self._unit, done, total, pace, detail))
