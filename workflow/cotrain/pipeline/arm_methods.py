"""Find an arm's method and further rewards, and refuse those that do not fit its task."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cotrain.config.training import Train
from cotrain.core.user_code import UserCode
from cotrain.errors import UserError, suggest
from cotrain.methods import METHODS, fits, method_class, methods_for
from cotrain.methods.base import Method, RoundMethod
from cotrain.methods.multi2 import AgentMethod
from cotrain.methods.solving import SolvingMethod
from cotrain.pipeline.locations import find_code
from cotrain.tasks import TaskSpec
from cotrain.tasks.formats import GENERATOR


def find_method(
    name: str, task: TaskSpec, roots: Sequence[Path], key: str
) -> tuple[str | UserCode, type[Method]]:
    """What stands for it in a job's spec, and its class."""
    fitting = methods_for(task)
    if name in fitting:
        return name, fitting[name]
    if name not in METHODS and ".py" not in name:
        raise UserError(f"{key}: unknown method '{name}'; {suggest(name, METHODS)}")
    method = name if name in METHODS else find_code(name, SolvingMethod, roots, key)
    if not fits(kind := method_class(method), task):
        raise UserError(f"{key}: {name} {_misfit(kind, task)}; choose from {', '.join(fitting)}")
    roles = getattr(kind, "roles", ())
    if isinstance(roles, str) or GENERATOR not in roles:
        raise UserError(f"{key}: the `roles` of {method} must be a tuple that holds '{GENERATOR}'")
    if mute := set(roles) - kind.voices(task.build()).keys():
        raise UserError(f"{key}: {method} must describe its role '{min(mute)}' in `own_voices`")
    if not issubclass(kind.Options, SolvingMethod.Options):  # any other would drop misspelt keys
        raise UserError(f"{key}: {method}.Options must be a subclass of SolvingMethod.Options")
    return method, kind


def find_rewards(
    places: Mapping[str, str],
    method: Method,
    learners: Sequence[str],
    roots: Sequence[Path],
    key: str,
) -> dict[str, UserCode]:
    """By role. One that would have no effect is refused."""
    for role in places:
        if not isinstance(method, SolvingMethod):
            raise UserError(f"{key}: only methods that train on one-turn answers take them")
        rewarded = [name for name in learners if name not in method.objectives]
        if role not in rewarded:
            hint = suggest(role, rewarded) if rewarded else "none does"
            raise UserError(f"{key}.{role}: it is no role that learns from rewards; {hint}")
    return {role: find_code(place, None, roots, f"{key}.{role}") for role, place in places.items()}


def with_labels(train: Train, method: Method, name: str, at: str) -> Train:
    """Without what goes without saying, so that equal arms share their jobs."""
    if not isinstance(method, RoundMethod):
        return train
    sources = [s for s in method.label_sources if s != "vote" or method.task.has_answers]
    if method.labels not in sources:
        raise UserError(
            f"{at}.train.labels: {name} cannot learn from '{method.labels}' on this task; "
            f"choose {' or '.join(sources)}"
        )
    unsaid = {"labels": method.labels == method.label_sources[0]}
    unsaid["votes"] = method.electorate(train.samples) == train.samples
    return train.model_copy(update={key: None for key, applies in unsaid.items() if applies})


def _misfit(kind: type[Method], task: TaskSpec) -> str:
    if kind.needs_answers and not (task.acts or task.searches):
        return "needs short answers, which programs are not"
    if task.acts:
        return "does not act in an environment"
    if issubclass(kind, AgentMethod):
        return "needs an environment as data.source"
    return "does not search" if task.searches else "needs a `retrieval` section"
