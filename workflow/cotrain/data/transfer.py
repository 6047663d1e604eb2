"""Download over HTTP, and go on from where an earlier attempt stopped.

The catalogue's addresses name a commit, so the bytes of two attempts are of the same file.
"""

import os
from pathlib import Path

import httpx
import tenacity

from cotrain.errors import is_outage
from cotrain.progress import Progress

TIMEOUT_SECONDS = 30
MEGABYTE = 10**6
CONNECTION_ERRORS = (httpx.TimeoutException, httpx.NetworkError, httpx.ProtocolError)


def may_pass(error: BaseException | None) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return is_outage(error.response.status_code)
    return isinstance(error, CONNECTION_ERRORS)


@tenacity.retry(
    retry=tenacity.retry_if_exception(may_pass),
    stop=tenacity.stop_after_attempt(4),
    wait=tenacity.wait_exponential(),
    reraise=True,
)
def advance(address: str, path: Path, start: int, size: int | None) -> bool:
    """Append more of a download that begins at `start` in `path`. Return whether it is whole."""
    kept = path.stat().st_size - start
    # A range counts the bytes as they are sent.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={kept}-"} if kept else {})
    try:
        with httpx.stream(
            "GET", address, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
        ) as response:
            if kept and response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
                return True
            if response.raise_for_status().status_code != httpx.codes.PARTIAL_CONTENT:
                os.truncate(path, start)
            _receive(response, path, start, size)
            return True
    except CONNECTION_ERRORS:
        if path.stat().st_size - start > kept:
            return False  # it got further, so the retries are counted anew
        raise


def _receive(response: httpx.Response, path: Path, start: int, size: int | None) -> None:
    kept = path.stat().st_size - start
    length = response.headers.get("Content-Length")
    total = kept + int(length) if length else size or 0
    progress = Progress("MB", total // MEGABYTE, kept // MEGABYTE)
    with path.open("ab") as stream:
        for piece in response.iter_raw():
            stream.write(piece)
            stream.flush()
            if total and (done := (stream.tell() - start) // MEGABYTE) > kept // MEGABYTE:
                progress.update(done)
        if stream.tell() - start < total:
            raise httpx.ReadError("the connection closed early")
