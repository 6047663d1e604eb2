"""Tell whether a server at another URL still gives the results that a job was computed with.

The URL itself is in no key, since a server on a cluster moves to another node whenever it starts.
A job notes its first queries and a digest of their results, and these are asked again.
"""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import astuple

from cotrain.config.retrieval import Retrieval
from cotrain.core.passages import Passage, Query
from cotrain.errors import UserError
from cotrain.store import reads
from cotrain.store.digests import digest_of

SERVER = "<retrieval server>"  # its name among a job's reads
PROBES = 8
PROBE_SECONDS = 20

Search = Callable[[Sequence[Query]], list[list[Passage]]]

log = logging.getLogger(__name__)


def noting_server(search: Search, url: str) -> Search:
    """Wrap a job's search, so that it notes the first queries that find something."""
    is_noted = False

    def noting(queries: Sequence[Query]) -> list[list[Passage]]:
        nonlocal is_noted
        found = search(queries)
        if not is_noted and (hits := [n for n, passages in enumerate(found) if passages][:PROBES]):
            asked, digest = [astuple(queries[n]) for n in hits], _digest([found[n] for n in hits])
            reads.note(SERVER, json.dumps([url, asked, digest]))
            is_noted = True
        return found

    return noting


class ServerCheck:
    def __init__(self, settings: Retrieval) -> None:
        quick = {"attempts": 1, "timeout_seconds": min(settings.timeout_seconds, PROBE_SECONDS)}
        self._settings = settings.model_copy(update=quick)
        self._is_down = False

    def differs(self, noted: str) -> bool:
        """Return whether it answers otherwise. While it is down, stored results stand."""
        from cotrain.retrieval.client import RemoteRetriever

        url, asked, digest = json.loads(noted)
        if url == self._settings.url or self._is_down:
            return False
        try:
            with closing(RemoteRetriever(self._settings)) as retriever:
                return _digest(retriever.search([Query(*query) for query in asked])) != digest
        except UserError:
            log.warning(
                "retrieval.url: the results of the server at %s are kept, since %s cannot be asked "
                "whether it finds the same",
                url,
                self._settings.url,
            )
            self._is_down = True
            return False


def _digest(found: list[list[Passage]]) -> str:
    """Hash the texts in any order, since rounding reorders passages of nearly equal scores."""
    return digest_of([sorted(passage.text for passage in passages) for passages in found])
