"""Names for problems that depend on their content, and not on where they were found."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from cotrain.core.problem import Problem


def question_id(question: str) -> str:
    return hashlib.sha256(question.encode()).hexdigest()[:16]


def unique_ids(ids: Sequence[str]) -> list[str]:
    """Of equal ids, the first stays as it is and the others get `-2`, `-3` and so on."""
    taken = set(ids)
    suffixes: dict[str, count[int]] = {}
    unique = []
    for given in ids:
        if given in suffixes:
            names = (f"{given}-{suffix}" for suffix in suffixes[given])
            unique.append(next(name for name in names if name not in taken))
        else:
            suffixes[given] = count(2)
            unique.append(given)
    return unique


def with_unique_ids(problems: Sequence[Problem]) -> list[Problem]:
    ids = unique_ids([problem.id for problem in problems])
    return [
        problem if problem.id == name else replace(problem, id=name)
        for problem, name in zip(problems, ids, strict=True)
    ]


def content_order(problem: Problem) -> tuple[tuple[str, ...], ...]:
    """A sort key that settles ties between problems without looking at the order of rows."""
    return (
        (problem.question, problem.answer or "", problem.solution or "", problem.id),
        (problem.subset or "",),
        problem.aliases,
        problem.supporting_ids,
        problem.supporting_titles,
        problem.choices,
        problem.tests,
        (problem.test_setup or "", problem.entry_point or ""),
    )
