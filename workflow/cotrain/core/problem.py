"""The unit of data."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    question: str
    answer: str | None = None  # the gold final answer, as text
    solution: str | None = None  # the worked solution, without the final answer's marker
