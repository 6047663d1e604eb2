"""Names for problems that depend on their content, and not on where they were found."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cotrain.core.problem import Problem


def question_id(question: str) -> str:
    return hashlib.sha256(question.encode()).hexdigest()[:16]


def unique_ids(ids: Sequence[str]) -> list[str]:
    """Keep the first of equal ids as it is, and give the others `-2`, `-3` and so on."""
    taken, copies, unique = set(ids), Counter[str](), []
    for given in ids:
        copies[given] += 1
        while copies[given] > 1 and f"{given}-{copies[given]}" in taken:
            copies[given] += 1
        unique.append(given if copies[given] == 1 else f"{given}-{copies[given]}")
    return unique


def with_unique_ids(problems: Sequence[Problem]) -> list[Problem]:
    pairs = zip(problems, unique_ids([problem.id for problem in problems]), strict=True)
    return [problem if problem.id == name else replace(problem, id=name) for problem, name in pairs]


def with_ids_by_content(problems: Sequence[Problem]) -> list[Problem]:
    """Make the ids unique, so that which problem keeps a shared one does not depend on order."""
    copies = Counter(problem.id for problem in problems)
    ranks = [content_order(problem) if copies[problem.id] > 1 else () for problem in problems]
    order = sorted(range(len(problems)), key=ranks.__getitem__)
    renamed = dict(zip(order, with_unique_ids([problems[at] for at in order]), strict=True))
    return [renamed[at] for at in range(len(problems))]


def content_order(problem: Problem) -> tuple[str, ...]:
    """Return a sort key that settles ties between problems without the order of rows."""
    return problem.question, problem.answer or "", problem.solution or "", problem.id, repr(problem)
