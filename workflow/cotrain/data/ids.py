"""Names for problems that depend on their content, and not on where they were found."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from cotrain.core.problem import Problem


def question_id(question: str) -> str:
    return hashlib.sha256(question.encode()).hexdigest()[:16]


def with_unique_ids(problems: Sequence[Problem]) -> list[Problem]:
    """Of problems that share an id, the first keeps it and the others get `-2`, `-3` and so on."""
    taken = {problem.id for problem in problems}
    suffixes: dict[str, count[int]] = {}
    renamed = []
    for problem in problems:
        if problem.id in suffixes:
            names = (f"{problem.id}-{suffix}" for suffix in suffixes[problem.id])
            renamed.append(replace(problem, id=next(name for name in names if name not in taken)))
        else:
            suffixes[problem.id] = count(2)
            renamed.append(problem)
    return renamed


def content_order(problem: Problem) -> tuple[str, str, str, str]:
    """A sort key that settles ties between problems without looking at the order of rows."""
    return problem.question, problem.answer or "", problem.solution or "", problem.id
