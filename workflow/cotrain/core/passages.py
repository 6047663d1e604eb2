"""What a search is asked, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

SEARCH = "search"  # the tool from a Query to passages


@dataclass(frozen=True)
class Passage:
    id: str | None  # some servers give none
    title: str
    text: str


@dataclass(frozen=True)
class Query:
    text: str
    count: int


class Retriever(Protocol):
    def search(self, queries: Sequence[Query]) -> list[list[Passage]]:
        """Return up to `count` passages for each query, the best first. A failure raises."""
        ...
