"""Which of a benchmark's task types a study trains on, and which it holds out."""

from collections.abc import Sequence

from cotrain.environments.alfworld_games import FOLDERS
from cotrain.errors import UserError, suggest


def type_of(variation: str) -> str | None:
    """Return the task type with which a variation's name begins, or in ALFWorld its task's name."""
    first, *rest = variation.split("/")
    if first in FOLDERS and len(rest) == 2:
        return rest[0].partition("-")[0]
    return first if rest else None


def choose_tasks(
    known: Sequence[str], tasks: Sequence[str] | None, unseen_tasks: Sequence[str]
) -> dict[str, bool]:
    """Return whether each chosen type is trained on, in the order of `known`."""
    for key, names in (("tasks", tasks or ()), ("unseen_tasks", unseen_tasks)):
        if isinstance(names, str):
            raise UserError(f"environment.{key}: must be a list, such as [{names}]")
        for name in names:
            if name not in known:
                raise UserError(f"environment.{key}: unknown task '{name}'; {suggest(name, known)}")
    trained = set(known).difference(unseen_tasks) if tasks is None else set(tasks)
    if both := trained.intersection(unseen_tasks):
        raise UserError(f"environment.unseen_tasks: '{min(both)}' is in environment.tasks too")
    if not trained:
        raise UserError("environment.tasks: no task is left to train on")
    return {name: name in trained for name in known if name in trained or name in unseen_tasks}
