"""Rows and columns as a source gave them, and the names that columns usually have."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cotrain.errors import UserError

# In each list the earlier name wins when a table has several.
QUESTION = ("question", "problem", "prompt", "query", "question_text", "instruction", "input")
ANSWER = (
    "final_answer",
    "answer",
    "gold_answer",
    "correct_answer",
    "expected_answer",
    "ground_truth",
    "gold",
    "target",
    "label",
    "answers",
    "golden_answers",
    "output",
)
SOLUTION = ("solution", "cot", "chain_of_thought", "rationale", "reasoning", "explanation")
ID = ("id", "unique_id", "problem_id", "question_id", "uid")

# For a column of objects, the only fields that are needed. The rest can be most of a file.
Fields = Mapping[str, Collection[str]]

_READ: dict[str, Any] = {}


class DoubtfulCell(str):
    """A spreadsheet's cell that may not be what was typed. That matters only if it is used."""

    doubt: str


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: list[dict[str, Any]]  # each has every column
    numbers: Sequence[int] = ()  # of the rows or their first lines, unless they count from 1
    unit: str = "row"  # or "line"
    separator: str | None = None  # of a CSV file
    all_text: bool = False  # as in CSV and sheets, where people type the cells
    single_use: bool = False  # set by an owner that has no use for the rows once they are read

    def read_out(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each row after its index. A `single_use` table lets go of it, to make room."""
        for index, row in enumerate(self.rows):
            if self.single_use:
                self.rows[index] = _READ
            yield index, row

    def place(self, index: int) -> str:
        """Where a person finds `rows[index]`, to begin a message."""
        return f"{self.name}, {self.unit} {self.numbers[index] if self.numbers else index + 1}"

    @contextmanager
    def blaming(self, index: int) -> Iterator[None]:
        """Puts the place of `rows[index]` before any message."""
        try:
            yield
        except UserError as error:
            raise UserError(f"{self.place(index)}: {error}") from None


def name_key(name: str) -> str:
    """What `Final Answer`, `final_answer` and `finalAnswer` have in common."""
    return re.sub(r"[\W_]+", "", name).casefold() or name.strip()
