"""Progress as log lines, which read well in a SLURM log and among parallel jobs."""

import logging
import time
from datetime import timedelta

SECONDS_BETWEEN_LINES = 15

log = logging.getLogger(__name__)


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
        left = timedelta(seconds=round(pace * (self._total - done)))
        log.info(
            "%s %d/%d, %s left%s", self._unit, done, self._total, left, detail and f"; {detail}"
        )
