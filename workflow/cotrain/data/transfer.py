"""HTTP downloads that go on from where they stopped."""

import logging
import math
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import httpx

from cotrain.core.progress import Progress
from cotrain.data.entries import File
from cotrain.errors import DamagedError, UserError, is_outage
from cotrain.store.atomic import read_json, write_json

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
PAUSES_SECONDS = (1.0, 2.0, 4.0)  # before each retry; counted anew whenever one gets further
MEGABYTE = 10**6
CONTENT_RANGE = re.compile(r"bytes (?:(?P<first>\d+)-\d+|\*)/(?P<total>\d+)")


class DownloadFailed(UserError):
    def __init__(self, address: str, error: httpx.HTTPError, advice: str) -> None:
        cause = str(error).partition("\n")[0] or type(error).__name__
        super().__init__(f"cannot download {address} ({cause}); {advice}")
        self._passing = _may_pass(error)

    def may_pass(self) -> bool:
        return self._passing


@dataclass(frozen=True)
class Destination:
    """The end of a growing file, from `start` on. The parts before it are left alone."""

    path: Path
    start: int

    @property
    def received(self) -> int:
        return self.path.stat().st_size - self.start if self.path.exists() else 0

    @property
    def version_note(self) -> Path:
        """Says which version of the server's file the bytes so far are from."""
        return self.path.with_name(f"{self.path.name}.version")

    def clear(self) -> None:
        if self.start:
            os.truncate(self.path, self.start)
        else:
            self.path.unlink(missing_ok=True)
        self.version_note.unlink(missing_ok=True)


def download(address: str, file: File, destination: Destination, advice: str) -> None:
    """What has arrived is kept when this fails, and the next call asks only for the rest."""
    furthest, pauses = destination.received, iter(PAUSES_SECONDS)
    while True:
        try:
            while not _request(address, file, destination):
                destination.clear()
            return
        except httpx.HTTPError as error:
            if destination.received > furthest:
                furthest, pauses = destination.received, iter(PAUSES_SECONDS)
            if not _may_pass(error) or (pause := next(pauses, None)) is None:
                raise DownloadFailed(address, error, advice) from None
            logger.warning("%s: %s; trying again", file.name, type(error).__name__)
            time.sleep(pause)


def _request(address: str, file: File, destination: Destination) -> bool:
    """False if the server cannot continue from the bytes that were kept."""
    kept, note = destination.received, destination.version_note
    if kept == file.size:
        return True
    try:
        version = read_json(note)
    except (FileNotFoundError, DamagedError):
        version = None
    if kept and not (version or file.sha256):
        return False  # nothing would reveal a mixture of two versions
    headers = {"Accept-Encoding": "identity"}  # a range counts the bytes as they are sent
    if kept:
        headers |= {"Range": f"bytes={kept}-"} | ({"If-Range": version} if version else {})
    with httpx.stream(
        "GET", address, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS
    ) as response:
        span = CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        total = span["total"] if span else response.headers.get("Content-Length")
        if kept and response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return bool(file.sha256 and span and int(total) == kept)
        response.raise_for_status()
        if kept and response.status_code == httpx.codes.PARTIAL_CONTENT:
            # Not every server heeds If-Range.
            if not span or span["first"] != str(kept) or version not in (None, _version(response)):
                return False
        else:
            if kept:
                logger.warning("%s: the server sends it from the start again", file.name)
            destination.clear()
            write_json(note, _version(response))
        sizes = [int(size) for size in (total, file.size) if size is not None]
        _receive(response, file.name, destination, min(sizes, default=None))
    return True


def _receive(
    response: httpx.Response, name: str, destination: Destination, size: int | None
) -> None:
    received = destination.received
    logger.info("downloading %s", name)
    progress = Progress("MB", math.ceil((size or 0) / MEGABYTE), received // MEGABYTE)
    with destination.path.open("ab") as stream:
        for piece in response.iter_raw():
            before = received
            # Never past the size: any further byte would be taken for one of the next part.
            received += stream.write(piece if size is None else piece[: size - received])
            stream.flush()
            if size and received // MEGABYTE > before // MEGABYTE:
                progress.update(received // MEGABYTE, name)
    if size and received < size:
        raise httpx.ReadError(f"it ended after {received} of {size} bytes")


def _version(response: httpx.Response) -> str | None:
    tag = response.headers.get("ETag", "")
    weak = tag.startswith("W/")  # which does not promise equal bytes
    return tag if tag and not weak else response.headers.get("Last-Modified")


def _may_pass(error: httpx.HTTPError) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return is_outage(error.response.status_code)
    return isinstance(error, httpx.TimeoutException | httpx.NetworkError | httpx.ProtocolError)
