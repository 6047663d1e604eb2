"""Check the inputs that only a run shows: files that user code opens, and a server's results."""

from collections.abc import Mapping
from functools import cache

from cotrain.pipeline.plan import Plan
from cotrain.retrieval.identity import SERVER, ServerCheck
from cotrain.store.digests import input_digest
from cotrain.store.entry import Entry
from cotrain.store.reads import read_journal


class Freshness:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._server = plan.retrieval and ServerCheck(plan.retrieval)
        self._differs = cache(self._differs_now)

    def changed(self, reads: Mapping[str, str]) -> list[str]:
        """Return the names of those that are no longer what a job read."""
        return [name for name, digest in reads.items() if self._differs(name, digest)]

    def _differs_now(self, name: str, digest: str) -> bool:
        if name == SERVER:
            return bool(self._server and self._server.differs(digest))
        # A file that is not there may lie on a compute node's own disk.
        path = self._plan.workdir / name
        return path.is_file() and input_digest(path, self._plan.memos) != digest


def reads_of(plan: Plan, entry: Entry) -> dict[str, str]:
    """Return what an unfinished job has read so far, except what its key covers already."""
    keyed = [plan.store, *plan.files.values()]
    return {
        name: digest
        for name, digest in read_journal(entry.journal).items()
        if not any(map((plan.workdir / name).is_relative_to, keyed))
    }
