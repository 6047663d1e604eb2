"""Text in a CSV file that a spreadsheet would run as a formula gets an apostrophe before it.

Text that begins with apostrophes and such a sign gets one too, so reading undoes it exactly.
"""

import re
from typing import TypeVar

Cell = TypeVar("Cell")

GENERATED_COLUMN = "response_answer"  # marks a file as written by `cotrain generate`
_FORMULA = re.compile(r"'*([\t\r]|\s*[=+@-])")
_NUMBER = re.compile(r"'* *[+-][.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?%? *")


def as_text(cell: Cell) -> Cell | str:
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def as_written(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)
