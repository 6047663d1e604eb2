"""Failures that a person must fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Trying again cannot help: shown as one message, without a traceback, and never retried."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest choice, or else all of them."""
    known = sorted(choices)
    if close := get_close_matches(word, known, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(known)}"


class NonFiniteError(UserError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} is not finite, so the job stopped; its last good checkpoint is kept. "
            "A lower learning rate usually helps."
        )
