"""How good a vote's or a judge's labels were, once a step has had its credit."""

from collections.abc import Callable, Sequence

from cotrain.core.problem import Problem
from cotrain.core.turns import Completion, Turn


def audit_labels(
    turns: Sequence[Turn],
    problems: Sequence[Problem],
    is_right: Callable[[Problem, Completion], bool],
) -> None:
    """In the logs, `correct` is always by the gold answer, and is left out where there is none."""
    gold = {problem.id: problem for problem in problems if problem.has_gold}
    for turn in turns:
        if turn.labelled is None or "correct" not in turn.notes:
            continue
        label = turn.notes["labelled_right"] = bool(turn.notes.pop("correct"))
        if problem := gold.get(turn.problem_id):
            right = is_right(problem, turn.labelled)
            turn.notes |= {"correct": right, "label_accuracy": label == right}
            turn.notes |= {"label_precision": right} if label else {}
