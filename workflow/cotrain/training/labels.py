"""How good a vote's or a judge's labels were, once a step has had its credit."""

from collections.abc import Sequence

from cotrain.core.problem import Problem
from cotrain.core.turns import Turn
from cotrain.tasks.text_task import TextTask


def audit_labels(
    turns: Sequence[Turn],
    problems: Sequence[Problem],
    task: TextTask,
) -> None:
    """Make `correct` say in the logs what the gold answer says, or leave it out without one."""
    gold = {problem.id: problem for problem in problems if problem.has_gold}
    for turn in turns:
        if turn.labelled is None or "correct" not in turn.notes:
            continue
        label = turn.notes["labelled_right"] = bool(turn.notes.pop("correct"))
        if problem := gold.get(turn.problem_id):
            right = task.grade(problem, turn.labelled.text, turn.labelled.truncated).correct
            turn.notes |= {"correct": right, "label_accuracy": label == right}
            turn.notes |= {"label_precision": right} if label else {}
