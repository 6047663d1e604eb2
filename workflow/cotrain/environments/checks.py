"""Load an environment, which may be a user's, and hold it to the protocol."""

import importlib
import importlib.util
import reprlib
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from cotrain.environments.protocol import Outcome, Split, Start, Subtask, Variation
from cotrain.errors import UserError, suggest
from cotrain.store.reads import watch

REQUIRED = ("variations", "reset", "step", "solve")
SPLITS = ("train", "validation", "test")
# How constructors reject options. Anything else, such as a JVM that did not start, may pass.
_REJECTIONS = (TypeError, ValueError, LookupError, AssertionError, FileNotFoundError, ImportError)


class CheckedEnvironment:
    """What it returns holds only built-in types and the protocol's, so any process can read it."""

    def __init__(self, target: str, options: Mapping[str, Any]) -> None:
        self._target = target
        build = _load_class(target)
        try:
            self._inner = build(**options)
        except _REJECTIONS as error:
            raise UserError(
                f"environment {target} cannot be built with the options "
                f"{reprlib.repr(options)}: {_describe(error)}"
            ) from error
        if missing := [name for name in REQUIRED if not callable(getattr(self._inner, name, None))]:
            raise UserError(f"environment {target} has no method {', '.join(missing)}")

    def call(self, method: str, *arguments: str) -> Any:
        if method == "distractions" and not hasattr(self._inner, method):
            return []
        try:
            return _CONVERTERS[method](getattr(self._inner, method)(*arguments))
        except _MalformedError as error:
            problem = f"returned a wrong value: {error}"
        except ImportError as error:
            problem = f"failed to import something: {_describe(error)}"
        shown = ", ".join(map(repr, arguments))
        raise UserError(f"environment {self._target}: {method}({shown}) {problem}")

    def close(self) -> None:
        if hasattr(self._inner, "close"):
            self._inner.close()


def _load_class(target: str) -> Callable[..., Any]:
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise UserError(f"environment {target}: write package.module:Class or /path/file.py:Class")
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise UserError(f"environment {target}: there is no file {source}")
    try:
        module = _import_file(Path(source)) if is_file else importlib.import_module(source)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"environment {target} cannot be imported: {_describe(error)}") from error
    if not callable(found := getattr(module, name, None)):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        hint = f"; {suggest(name, classes)}" if classes else ""
        raise UserError(f"environment {target}: {source} has no class {name}{hint}")
    return found


def _import_file(path: Path) -> ModuleType:
    name = f"cotrain_environment_{path.stem}"  # its bare name could hide a real module
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.path.append(str(path.resolve().parent))  # for the files beside it
        watch(str(path))
        # Dataclasses look their module up while it is still being run.
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_theirs = frame.filename != __file__ and not frame.filename.startswith("<")
    place = f" ({frame.filename}, line {frame.lineno})" if is_theirs else ""
    return f"{type(error).__name__}: {error}{place}"


class _MalformedError(Exception):
    def __init__(self, what: str, expected: str, value: Any) -> None:
        super().__init__(f"{what} must be {expected}, not {reprlib.repr(value)}")


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise _MalformedError(what, "a string", value)
    return str.__str__(value)  # sheds a subclass, such as an enum


def _flag(value: Any, what: str) -> bool:
    # A float here is most likely a score in the wrong place.
    if isinstance(value, float) or not isinstance(value, Hashable) or value not in (False, True):
        raise _MalformedError(what, "True or False", value)
    return bool(value)


def _items(value: Any, what: str) -> list[Any]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise _MalformedError(what, "a list", value)
    return list(value)


def _fields(value: Any, kind: Any) -> tuple[Any, ...]:
    """Return all fields of the named tuple `kind`, with defaults for those left out."""
    most = len(kind._fields)
    if isinstance(value, tuple | list) and most - len(kind._field_defaults) <= len(value) <= most:
        return kind(*value)
    names = (f"[{name}]" if name in kind._field_defaults else name for name in kind._fields)
    raise _MalformedError(f"the {kind.__name__.lower()}", f"a tuple ({', '.join(names)})", value)


def _variation(value: Any) -> Variation:
    name, split, seen = _fields(value, Variation)
    name = _text(name, "a variation's name")
    split = _text(split, f"the split of {name!r}")
    if split not in SPLITS:
        raise _MalformedError(f"the split of {name!r}", "train, validation or test", split)
    return Variation(name, cast(Split, split), _flag(seen, "seen"))


def _variations(value: Any) -> list[Variation]:
    variations = [_variation(item) for item in _items(value, "the variations")]
    if not variations:
        raise _MalformedError("the variations", "at least one", variations)
    counts = Counter(variation.name for variation in variations)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise _MalformedError("the names", "distinct", [repeated[0]] * 2)
    return variations


def _start(value: Any) -> Start:
    goal, observation = _fields(value, Start)
    return Start(_text(goal, "the goal"), _text(observation, "the observation"))


def _outcome(value: Any) -> Outcome:
    observation, score, done, valid = _fields(value, Outcome)
    observation = _text(observation, "the observation")
    if not isinstance(score, Real) or not 0 <= float(score) <= 1:
        raise _MalformedError("the score", "a number from 0 to 1", score)
    return Outcome(observation, float(score), _flag(done, "done"), _flag(valid, "valid"))


def _actions(value: Any, what: str = "the actions") -> list[str]:
    return [_text(action, "an action") for action in _items(value, what)]


def _subtask(value: Any) -> Subtask:
    name, actions = _fields(value, Subtask)
    if not _text(name, "a subtask's name").strip():
        raise _MalformedError("a subtask's name", "some text", name)
    what = f"the actions of {name!r}"
    if not (actions := _actions(actions, what)):
        raise _MalformedError(what, "at least one", actions)
    return Subtask(_text(name, "a subtask's name"), tuple(actions))


def _subtasks(value: Any) -> list[Subtask]:
    return [] if value is None else [_subtask(item) for item in _items(value, "the subtasks")]


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "variations": _variations,
    "reset": _start,
    "step": _outcome,
    "solve": _subtasks,
    "distractions": _actions,
}
