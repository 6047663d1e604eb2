"""Lists of texts that were written into one cell, as CSV requires."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from cotrain.core.written_numbers import WrittenNumber
from cotrain.data.columns import one_text
from cotrain.errors import UserError

# Only the escapes that Python itself writes: `\frac` typed by hand must not become a form feed.
STRING = re.compile("|".join(rf"{q}(?:[^{q}\\]|\\[\\'\"nrtxuU])*+{q}" for q in "'\""))
# NumPy, and so pandas and datasets, write no commas between the items.
PYTHON_LIST = re.compile(rf"\[\s*+(?:(?:{STRING.pattern})\s*+,?\s*+)*+\]")
LIST_START = re.compile(r"\[\s*[\"'“‘„]")


def parse_list(text: str) -> list[Any] | None:
    """A JSON list, or a list of strings as Python or NumPy prints it; None for other text."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text, strict=False, parse_float=WrittenNumber)
        return value if isinstance(value, list) else None
    if PYTHON_LIST.fullmatch(text):
        with suppress(SyntaxError, ValueError):
            # One by one, because Python would join the strings that have no comma between them.
            return [ast.literal_eval(item.replace("\n", r"\n")) for item in STRING.findall(text)]
    return None


def distinct_texts(cell: Any, column: str) -> tuple[str, ...]:
    """Of a list, a list written as text, or a single text: in order, and without blank ones."""
    items = cell if isinstance(cell, list) else [cell]
    if isinstance(cell, str) and (text := cell.strip()).startswith("["):
        if (parsed := parse_list(text)) is not None:
            items = parsed
        elif LIST_START.match(text):  # whereas [REC] is a film
            raise UserError(
                f'\'{column}\' must hold a text, or a list such as ["one", "two"], '
                f"not {text[:60]!r}"
            )
    return tuple(dict.fromkeys(filter(None, (one_text(item, column) for item in items))))
