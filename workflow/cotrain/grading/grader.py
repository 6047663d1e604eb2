"""Grade one response."""

import logging
from dataclasses import dataclass
from typing import Literal

from cotrain.grading.comparison import matches
from cotrain.grading.extraction import final_answer
from cotrain.grading.gold import gold_answer
from cotrain.grading.worker import DeadlineError, WorkerError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Grade:
    """`timeout` and `error` are failures of the grader, to be counted apart from `wrong`."""

    status: Literal["right", "wrong", "no_answer", "timeout", "error", "ungraded"]
    answer: str | None
    detail: str = ""  # why a program failed

    @property
    def correct(self) -> bool:
        return self.status == "right"


def grade(response: str, gold: str, *, prose: bool = True) -> Grade:
    """Compare a response's final answer with a gold answer or worked solution.

    With `prose=False`, only tags, boxes and `####` count, as suits a truncated response.
    """
    answer = final_answer(response, prose=prose)
    if answer is None:
        return Grade("no_answer", None)
    try:
        return Grade("right" if matches(answer, gold_answer(gold)) else "wrong", answer)
    except DeadlineError:
        return Grade("timeout", answer)
    except WorkerError as error:
        logger.warning("Could not compare %r with %r: %s", answer, gold, error)
        return Grade("error", answer)
