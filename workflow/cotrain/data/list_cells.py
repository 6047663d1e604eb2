"""Lists and objects that were written into one cell, as CSV requires."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from cotrain.core.written_numbers import WrittenNumber

LIST_START = re.compile(r"[\[{][\[{\s]*[\"'“‘„]")  # whereas [REC] is a film
# Only the escapes that Python itself writes: `\frac` typed by hand must not become a form feed.
ESCAPED = re.compile(r"(?:[^\\]|\\[\\'\"nrtxuU])*+")
# NumPy, and so pandas and datasets, write `array([…], dtype=object)`, and no commas between texts.
NUMPY = re.compile(r"""((["'])(?:\\.|(?!\2)[^\\])*+\2)(\s*(?=["']))?|array(?=\()|,\s*dtype=[^)]*""")


def parse_cell(cell: Any) -> Any:
    """Return the list or object that a text holds, as JSON, Python or NumPy prints it.

    Any other cell is returned as it is.
    """
    if isinstance(cell, str) and (text := cell.strip()).startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, strict=False, parse_float=WrittenNumber)
        if LIST_START.match(text) and ESCAPED.fullmatch(text):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                value = ast.literal_eval(NUMPY.sub(_as_python, text))
                return value if isinstance(value, list | dict) else cell
    return cell


def parse_list(text: str) -> list[Any] | None:
    return value if isinstance(value := parse_cell(text), list) else None


def _as_python(token: re.Match[str]) -> str:
    return (token[1] or "").replace("\n", r"\n") + "," * (token[3] is not None)
