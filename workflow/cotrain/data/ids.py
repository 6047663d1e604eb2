"""Names for problems that depend on their content, and not on where they were found."""

import hashlib
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import count

from cotrain.core.problem import Problem


def question_id(question: str) -> str:
    return hashlib.sha256(question.encode()).hexdigest()[:16]


def unique_ids(ids: Sequence[str], taken: Container[str] = ()) -> list[str]:
    """Of equal ids, the first stays as it is and the others get `-2`, `-3` and so on."""
    copies = Counter(ids)
    suffixes: dict[str, count[int]] = {}
    unique = []
    for given in ids:
        if given in suffixes:
            names = (f"{given}-{suffix}" for suffix in suffixes[given])
            unique.append(next(name for name in names if name not in copies and name not in taken))
        else:
            unique.append(given)
            if copies[given] > 1:
                suffixes[given] = count(2)
    return unique


def with_unique_ids(problems: Sequence[Problem]) -> list[Problem]:
    return list(map(_renamed, problems, unique_ids([problem.id for problem in problems])))


def with_ids_by_content(problems: Sequence[Problem]) -> list[Problem]:
    """Unique ids too, but which problem keeps a shared one does not depend on their order."""
    copies = Counter(problem.id for problem in problems)
    shared = [at for at, problem in enumerate(problems) if copies[problem.id] > 1]
    shared.sort(key=lambda at: content_order(problems[at]))
    names = unique_ids([problems[at].id for at in shared], taken=copies)
    renamed = list(problems)
    for at, name in zip(shared, names, strict=True):
        renamed[at] = _renamed(problems[at], name)
    return renamed


def _renamed(problem: Problem, name: str) -> Problem:
    return problem if problem.id == name else replace(problem, id=name)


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
