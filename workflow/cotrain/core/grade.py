"""What a task makes of one response."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Grade:
    """A verdict and a score. `timeout` means that the answer could not be evaluated."""

    status: Literal["right", "wrong", "no_answer", "timeout", "ungraded"]
    answer: str | None
    detail: str = ""  # why a program failed
    progress: float = 0  # the partial score of a response that is not right

    @property
    def correct(self) -> bool:
        return self.status == "right"

    @property
    def score(self) -> float:
        return 1.0 if self.correct else self.progress
