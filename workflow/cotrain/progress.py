"""Progress as log lines, which read well in a SLURM log and among parallel jobs."""

import logging
import re
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

SECONDS_BETWEEN_LINES = 15

_LINE = re.compile(r"[\d-]+ [\d:,]+ (\w+) (\d+)/(\d+), [^;]+ left at ([\d.e+-]+) s each")

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    unit: str
    done: int
    total: int
    pace: float  # seconds a unit

    def __str__(self) -> str:
        left = timedelta(seconds=round(self.pace * (self.total - self.done)))
        return f"{self.unit} {self.done}/{self.total}, {left} left at {self.pace:.3g} s each"


def last_reading(log_lines: Sequence[str]) -> Reading | None:
    for line in reversed(log_lines):
        if match := _LINE.match(line):
            return Reading(match[1], int(match[2]), int(match[3]), float(match[4]))
    return None


class Progress:
    def __init__(self, unit: str, total: int, done: int = 0) -> None:
        self._unit, self._total, self._first = unit, total, done
        self._started = time.monotonic()
        self._next_line = self._started
        if done:
            log.info("resuming after %s %d of %d", unit, done, total)

    def update(self, done: int, detail: str = "") -> None:
        now = time.monotonic()
        if now < self._next_line and done < self._total:
            return
        self._next_line = now + SECONDS_BETWEEN_LINES
        pace = (now - self._started) / (done - self._first)
        log.info("%s%s", Reading(self._unit, done, self._total, pace), detail and f"; {detail}")
