"""Plain text that reads well in a terminal, and in a pipe."""

import logging
import re
from collections.abc import Sequence

from tabulate import tabulate

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Escape the control characters that a model may write, which a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    return tabulate(rows, tablefmt="plain", disable_numparse=True).splitlines()


def log_to_terminal() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cotrain").setLevel(logging.INFO)
