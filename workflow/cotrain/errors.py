"""Failures that a person must fix."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_LASTING = (None, errno.ENOENT, errno.EACCES, errno.EISDIR, errno.ENOTDIR)


class UserError(Exception):
    """Shown as one message, without a traceback. Unless it `may_pass`, its job is not retried."""

    def may_pass(self) -> bool:
        """Whether a network or file system outage is behind this, and not the user's input."""
        cause = self.__context__
        while cause is not None:
            if status := getattr(getattr(cause, "response", None), "status_code", None):
                return is_outage(status)
            if isinstance(cause, TimeoutError):
                return True
            if isinstance(cause, OSError) and cause.errno not in _LASTING:
                return True
            cause = cause.__cause__ or cause.__context__
        return False


def is_outage(http_status: int) -> bool:
    return http_status in (408, 409, 429) or http_status >= 500


@contextmanager
def one_message() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest choice, or else all of them."""
    known = sorted(choices)
    if close := get_close_matches(word, known, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(known)}"


def missing_extra(key: str, extra: str) -> UserError:
    return UserError(f"{key} needs a package that is missing; run: pip install '.[{extra}]'")


class NonFiniteError(UserError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} is not finite, so the job stopped; its last good checkpoint is kept. "
            "A lower learning rate usually helps."
        )
