"""Search through a server that speaks Search-R1's protocol. A failure never looks like no hits."""

import logging
from collections.abc import Sequence
from typing import Any

import httpx
import tenacity

from cotrain.config.credentials import read_key
from cotrain.config.retrieval import Retrieval
from cotrain.core.passages import Passage, Query
from cotrain.errors import UserError, is_outage
from cotrain.http_client import http_client
from cotrain.redaction import without_key
from cotrain.retrieval.documents import as_document, as_passage
from cotrain.retrieval.protocol import MAX_HITS, PATH
from cotrain.retrieval.searcher import worth_asking

# Well under the server's limit, so that a request ends within the time-out on a busy server.
QUERIES_PER_REQUEST = 256
PAUSES = tenacity.wait_exponential_jitter(initial=1, max=60)
# Search-R1's server passes off faiss's padding as the last passage, with the lowest float's score.
_PADDING_BELOW = -1e38

log = logging.getLogger(__name__)


class ServerUnavailable(UserError):
    def may_pass(self) -> bool:
        return True


class RemoteRetriever:
    def __init__(self, settings: Retrieval) -> None:
        self._url = str(settings.url).rstrip("/").removesuffix(PATH) + PATH
        self._attempts = settings.attempts
        self._token = read_key(settings.token_env, "retrieval.token_env")
        self._client = http_client(self._url, self._token, settings.timeout_seconds)

    def search(self, queries: Sequence[Query]) -> list[list[Passage]]:
        asked = worth_asking(queries)
        numbers = list(asked)
        most = max((query.count for query in asked.values()), default=1)
        size = max(min(QUERIES_PER_REQUEST, MAX_HITS // most), 1)
        found: dict[int, list[Passage]] = {}
        for start in range(0, len(numbers), size):
            batch = numbers[start : start + size]
            found.update(zip(batch, self._ask([asked[number] for number in batch]), strict=True))
        return [found.get(number, []) for number in range(len(queries))]

    def close(self) -> None:
        self._client.close()

    def _ask(self, queries: Sequence[Query]) -> list[list[Passage]]:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(ServerUnavailable),
            stop=tenacity.stop_after_attempt(self._attempts),
            wait=PAUSES,
            before_sleep=_log_pause,
            reraise=True,
        )
        try:
            return retrying(self._post, queries)
        except ServerUnavailable as error:
            raise ServerUnavailable(
                f"retrieval.url: {error} (attempt {self._attempts} of {self._attempts}). Once the "
                "server is back, at this or another URL, the job resumes from its last checkpoint"
            ) from None

    def _post(self, queries: Sequence[Query]) -> list[list[Passage]]:
        body = {
            "queries": [query.text for query in queries],
            "topk": max(query.count for query in queries),
            "return_scores": True,  # Search-R1's server fails without them
        }
        try:
            response = self._client.post(self._url, json=body)
        except httpx.RequestError as error:
            raise ServerUnavailable(f"{self._url} gave no answer: {type(error).__name__}") from None
        if is_outage(response.status_code):
            raise ServerUnavailable(self._quote(response))
        if response.status_code in (401, 403):
            raise UserError(f"retrieval.token_env: {self._quote(response)}")
        if not response.is_success:
            raise UserError(f"retrieval.url: {self._quote(response)}")
        try:
            lists = zip(queries, response.json()["result"], strict=True)
            return [_passages(entries)[: query.count] for query, entries in lists]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ServerUnavailable(
                f"expected a list of documents for each query, but {self._quote(response)}"
            ) from None

    def _quote(self, response: httpx.Response) -> str:
        # Some servers repeat the token that they refuse.
        text = without_key(response.text, self._token, shortest=1)
        return f"{self._url} answered {response.status_code}: {text[:300]}"


def _passages(entries: Any) -> list[Passage]:
    if not isinstance(entries, list):
        raise TypeError("not a list")
    # Servers for web search give no scores, and some then give the bare documents.
    real = (entry for entry in entries if not float(entry.get("score") or 0) < _PADDING_BELOW)
    return [as_passage(as_document(entry.get("document", entry))) for entry in real]


def _log_pause(attempt: Any) -> None:
    log.warning("%s; trying again in %.0f s", attempt.outcome.exception(), attempt.upcoming_sleep)
