"""When a failed job is submitted again."""

from collections import Counter

from cotrain.store.entry import Entry


class RetryPolicy:
    def __init__(self, entries: list[Entry]) -> None:
        self._progress = {entry.key: _progress(entry) for entry in entries}
        self._stalls: Counter[str] = Counter()

    def after_failure(self, entry: Entry, allowed: int) -> bool:
        """Retry while attempts save progress, and `allowed` times in a row when none does."""
        if allowed == 0 or entry.attempt.refusal.exists():
            return False
        progress = _progress(entry)
        if progress is not None and progress != self._progress.get(entry.key):
            self._progress[entry.key] = progress
            self._stalls[entry.key] = 0
        else:
            self._stalls[entry.key] += 1
        return self._stalls[entry.key] <= allowed


def _progress(entry: Entry) -> str | None:
    try:
        return entry.attempt.progress.read_text()
    except FileNotFoundError:
        return None
