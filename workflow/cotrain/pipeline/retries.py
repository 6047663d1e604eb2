"""When a failed job is submitted again."""

from collections import Counter
from collections.abc import Sequence

from cotrain.store.entry import Entry


class RetryPolicy:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._progress = {entry.key: _progress(entry) for entry in entries}
        self._stalls: Counter[str] = Counter()

    def after_failure(self, batch: Sequence[Entry], allowed: int) -> bool:
        """Retry while attempts save progress, and `allowed` times in a row when none does."""
        if allowed == 0 or any(entry.attempt.refusal.exists() for entry in batch):
            return False
        now, name = {entry.key: _progress(entry) for entry in batch}, batch[-1].key
        if any(own and own != self._progress.get(key) for key, own in now.items()):
            self._progress |= now
            self._stalls[name] = 0
        else:
            self._stalls[name] += 1
        return self._stalls[name] <= allowed


def _progress(entry: Entry) -> str | None:
    """Return the mark of a job's latest checkpoint, or else that of its result."""
    try:
        return entry.attempt.progress.read_text()
    except FileNotFoundError:
        return record.id if (record := entry.attempt.record()) else None
