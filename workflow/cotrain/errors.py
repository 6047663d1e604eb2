"""Failures that a person must fix."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from cotrain.installation import install_command
from cotrain.redaction import redact

_LASTING = (None, errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR)


class UserError(Exception):
    """Shown as one message, without a traceback. Unless it `may_pass`, its job is not retried."""

    def __str__(self) -> str:
        return redact(super().__str__())

    def may_pass(self) -> bool:
        """Return whether a network or file system outage is behind this, and not the input."""
        for cause in causes(self):
            if status := getattr(getattr(cause, "response", None), "status_code", None):
                return is_outage(status)
            if isinstance(cause, TimeoutError):
                return True
            if isinstance(cause, OSError) and cause.errno not in _LASTING:
                return True
        return False


class DamagedError(UserError):
    """A stored file is not as it was written."""

    def __init__(self, path: Path, sign: object) -> None:
        super().__init__(f"{path} is damaged ({' '.join(str(sign).split())})")

    def may_pass(self) -> bool:
        return True  # the next attempt checks its unfinished work, and computes that again


class DiskFullError(UserError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(
            f"no room to write {path} ({reason}). Free some space or raise the limit, then start "
            "the run again; it goes on from its last checkpoint."
        )

    def may_pass(self) -> bool:
        return True  # others may free space on a shared disk


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and all that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def is_outage(http_status: int) -> bool:
    return http_status in (408, 409, 429) or http_status >= 500


@contextmanager
def one_message() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"error: {redact(str(error))}")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the nearest choice, or else all."""
    known = sorted(choices)
    if close := get_close_matches(word, known, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(known)}"


def missing_extra(key: str, extra: str) -> UserError:
    return UserError(f"{key} needs the extra '{extra}'; install it with: {install_command(extra)}")


class NonFiniteError(UserError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} is not finite, so the job stopped; its last good checkpoint is kept. "
            "A lower learning rate usually helps."
        )


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Put `place` before the message of any UserError."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}{error}") from None
