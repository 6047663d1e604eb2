"""Sampling from an OpenAI-compatible endpoint. Each reply is paid for once."""

import logging
import threading
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from typing import Any

import httpx
import tenacity

from cotrain.config.credentials import read_key
from cotrain.core.turns import Completion, Request
from cotrain.core.weights import NO_TOKENS, Remote
from cotrain.errors import UserError, is_outage
from cotrain.http_client import http_client
from cotrain.redaction import without_key
from cotrain.store.digests import digest_of
from cotrain.store.formats import memoised

TIMEOUT_SECONDS = 600
LONGEST_PAUSE_SECONDS = 120
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.5, max=LONGEST_PAUSE_SECONDS)
# Fields that OpenAI's reasoning models refuse, and what is done then.
_REMEDIES = {
    "max_tokens": "sending max_completion_tokens instead",
    "temperature": "sampling at its default temperature",
}
# Servers' names for the ways in which a reply ends. Any other, such as "abort", is a failure.
_FINISHES = {
    **dict.fromkeys(["", "stop", "eos", "eos_token", "end_turn", "stop_sequence"], "stop"),
    **dict.fromkeys(["length", "max_tokens", "model_length", "content_filter"], "length"),
}
# A message with none of these is a failure. With one, the model has answered, if only to decline.
_SAID = ("content", "refusal", "reasoning", "reasoning_content")

log = logging.getLogger(__name__)


class EndpointUnavailable(UserError):
    def __init__(self, reason: str, retry_after: str = "") -> None:
        super().__init__(reason)
        self.pause = min(int(retry_after), LONGEST_PAUSE_SECONDS) if retry_after.isdigit() else None

    def may_pass(self) -> bool:
        return True


class EndpointSampler:
    def __init__(self, model: str, remote: Remote) -> None:
        self._model, self._settings = model, remote.endpoint
        self._replies, self._setting = remote.replies, remote.setting
        self._url = f"{str(self._settings.url).rstrip('/')}/chat/completions"
        self._key = read_key(self._settings.api_key_env, f"{remote.setting}.api_key_env")
        self._refused: frozenset[str] = frozenset()  # fields that this endpoint does not take
        self._lock = threading.Lock()

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        """Ask once for equal requests, or whichever reply came last would be the stored one."""
        bodies = list(map(self._body, requests))
        # A reply is named after what is asked for, whichever fields are refused.
        names = [digest_of([self._url, body]) for body in bodies]
        distinct = dict(zip(names, bodies, strict=True))
        with (
            http_client(self._url, self._key, TIMEOUT_SECONDS) as client,
            # Unlike an executor, this pool does not wait for a silent server after Ctrl-C.
            ThreadPool(self._settings.concurrency) as pool,
        ):
            replies = pool.imap(lambda named: self._complete(client, *named), distinct.items())
            found = dict(zip(distinct, replies, strict=True))
        return [found[name] for name in names]

    def _body(self, request: Request) -> dict[str, Any]:
        prompt = request.prompt
        if request.forced is not None:
            raise UserError(f"{self._setting}: {NO_TOKENS}")
        chat = [("system", prompt.system)] * bool(prompt.system)
        chat += [*prompt.messages, ("user", prompt.text + prompt.observation)]
        # No stop string is sent: endpoints cut it off, and the parser needs the closing tag.
        body: dict[str, Any] = {
            "model": self._model,
            "messages": [{"role": who, "content": text} for who, text in chat],
            "max_tokens": request.max_new_tokens,
            "temperature": request.temperature,
            "seed": request.seed % 2**31 if request.temperature else None,
            "top_p": request.top_p if request.top_p < 1 else None,
            "top_k": request.top_k or None,
        }
        return {k: v for k, v in (body | self._settings.extra_body).items() if v is not None}

    def _complete(self, client: httpx.Client, name: str, body: dict[str, Any]) -> Completion:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(EndpointUnavailable),
            stop=tenacity.stop_after_attempt(self._settings.attempts),
            wait=_pause,
            before_sleep=tenacity.before_sleep_log(log, logging.WARNING),
            reraise=True,
        )
        cached = self._replies / name[:2] / f"{name}.json"
        try:
            reply = memoised(cached, lambda: retrying(self._post, client, body))
        except UserError as error:
            error.args = (f"{self._setting}: {error}",)
            raise
        # Where a server counts no tokens, words stand in for them.
        tokens = reply.get("tokens") or len(reply["text"].split()) or 1
        return Completion(reply["text"], reply["finish"], remote_tokens=tokens)

    def _post(self, client: httpx.Client, body: dict[str, Any]) -> dict[str, Any]:
        sent = _without(self._refused, body)
        try:
            response = client.post(self._url, json=sent)
        except httpx.RequestError as error:
            raise EndpointUnavailable(f"{self._url}: {type(error).__name__}") from None
        # Some servers repeat the key that they refuse.
        text = without_key(response.text, self._key, shortest=1)
        answer = f"{self._url} answered {response.status_code}: {text[:300]}"
        if is_outage(response.status_code):
            raise EndpointUnavailable(answer, response.headers.get("Retry-After", ""))
        if response.status_code == 400 and (field := _refused_field(sent, response.text)):
            self._stop_sending(field)
            return self._post(client, body)
        if not response.is_success:
            raise UserError(answer)
        try:
            choice, usage = response.json()["choices"][0], response.json().get("usage") or {}
            tokens = int(usage.get("completion_tokens") or 0)
            message, reason = choice["message"], choice.get("finish_reason") or ""
            content, finish = _text_of(message.get("content")), _FINISHES.get(reason.lower())
        except (ValueError, LookupError, TypeError, AttributeError):
            raise EndpointUnavailable(f"not a chat completion; {answer}") from None
        if finish is None:
            reason = without_key(reason, self._key)
            raise EndpointUnavailable(f"the reply ended with {reason!r:.60}; {answer}")
        if finish == "stop" and not any(map(message.get, _SAID)):
            raise EndpointUnavailable(f"the reply is empty; {answer}")
        return {"text": without_key(content, self._key), "finish": finish, "tokens": tokens}

    def _stop_sending(self, field: str) -> None:
        with self._lock:
            if field not in self._refused:
                log.warning(
                    "%s: the endpoint refuses %s; %s", self._setting, field, _REMEDIES[field]
                )
                self._refused |= {field}


def _refused_field(body: dict[str, Any], answer: str) -> str | None:
    """Return the field of the request that an error names as unsupported, if there is one."""
    for field in _REMEDIES:
        if field in body and f"'{field}'" in answer and "unsupported" in answer.lower():
            return field
    return None


def _without(refused: frozenset[str], body: dict[str, Any]) -> dict[str, Any]:
    """Drop the refused fields from a request. The token limit stays, under its newer name."""
    kept = {field: value for field, value in body.items() if field not in refused}
    if "max_tokens" in refused:
        kept.setdefault("max_completion_tokens", body["max_tokens"])
    return kept


def _text_of(content: Any) -> str:
    """Return a message's text. Some servers give a list of parts, with the reasoning among them."""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content or [] if part["type"] == "text")
    return content.encode(errors="replace").decode()  # JSON can hold half an emoji; Parquet cannot


def _pause(attempt: Any) -> float:
    asked = attempt.outcome.exception().pause
    return _BACKOFF(attempt) if asked is None else asked
