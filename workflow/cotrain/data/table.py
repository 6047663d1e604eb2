"""Rows and columns as a source gave them, and the names that columns usually have."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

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


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: list[dict[str, Any]]  # each has every column
    lines: list[int] = field(default_factory=list)  # where each row starts, in a text file
    separator: str | None = None  # of a CSV file
    numbers: list[int] = field(default_factory=list)  # of the rows, if others were left out

    def place(self, index: int) -> str:
        """Where a person finds `rows[index]`, to begin a message."""
        if self.lines:
            return f"{self.name}, line {self.lines[index]}"
        return f"{self.name}, row {self.numbers[index] if self.numbers else index + 1}"


def name_key(name: str) -> str:
    """What `Final Answer`, `final_answer` and `finalAnswer` have in common."""
    return re.sub(r"[\W_]+", "", name).casefold() or name.strip()
