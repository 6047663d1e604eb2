"""The parts of a data set that are reported apart: its subsets, and their task types."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from cotrain.core.problem import Problem
from cotrain.errors import UserError, suggest

TypeOf = Callable[[Problem], str | None]
Limits = Sequence[tuple[str, int]]  # a pattern of parts' names, and how many problems each keeps


def parts_of(problem: Problem, type_of: TypeOf) -> list[str]:
    """Name the parts that a problem is in, such as `seen` and `seen/boil`."""
    if not problem.subset:
        return []
    task_type = type_of(problem)
    return [problem.subset, *([f"{problem.subset}/{task_type}"] if task_type else [])]


def is_task_type(dataset: str) -> bool:
    """Return whether a table's row is that of one task type in an environment."""
    return "/seen/" in dataset or "/unseen/" in dataset


def within_limits(problems: Sequence[Problem], type_of: TypeOf, limits: Limits) -> list[Problem]:
    """Keep the first problems of each part, up to the limit of the last pattern that it matches."""
    places = [parts_of(problem, type_of) for problem in problems]
    names = sorted({name for own in places for name in own})
    room: Counter[str] = Counter(dict.fromkeys(names, len(problems)))
    for pattern, limit in limits:
        if not (matched := [name for name in names if PurePosixPath(name).match(pattern)]):
            hint = suggest(pattern, names) if names else "the test problems have no parts"
            raise UserError(f"evaluation.test_limits: no part is named '{pattern}'; {hint}")
        for name in matched:
            room[name] = limit
    kept = []
    for problem, own in zip(problems, places, strict=True):
        if all(room[name] for name in own):
            kept.append(problem)
            room.subtract(own)
    if problems and not kept:
        raise UserError("evaluation.test_limits: they leave no test problem")
    return kept
