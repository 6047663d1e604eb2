"""Run the model's code. It can tamper with everything here, so nothing here decides a grade."""

from __future__ import annotations

import builtins
import sys

from cotrain.sandbox.guest.wire import Channel, rebuilt_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType
    from typing import Any

_BUILTINS = vars(builtins)


def run_script(source: str) -> None:
    try:
        _execute(source, _module("__main__"))
    except SystemExit as stop:
        if stop.code:
            raise
    finally:
        sys.stdout.flush()  # in case it was replaced by a buffered one


class Judge(Channel):
    """The other sandbox, which may do anything with the program's objects."""

    def __init__(self, ends: tuple[int, int], operations: dict[str, Callable[..., object]]) -> None:
        super().__init__(ends)
        self._operations = operations

    def perform(self, operation: str, operands: tuple[Any, ...]) -> object:
        return self._operations[operation](*operands)

    def label(self, value: object) -> str:
        return ""

    def stand_in(self, label: str) -> object:
        """Make a test's function or iterator. Any other label is the name of a builtin."""

        def function(*arguments: object, **keywords: object) -> Any:
            return self._ask("call", function, arguments, keywords)

        def items() -> Iterator[Any]:
            while True:
                try:
                    yield self._ask("next", iterator)
                except StopIteration:
                    return

        iterator = items()
        return {"a function": function, "an iterator": iterator}.get(label) or _BUILTINS[label]

    def _ask(self, operation: str, *operands: object) -> Any:
        kind, value = self.reply(self.request(operation, operands))
        if kind == "raised":
            raise rebuilt_error(operation, *value) or SystemExit(value)
        return value


def serve(ends: tuple[int, int], source: str, setup: CodeType, entry_point: str | None) -> None:
    """Answer the judge's requests until it ends."""

    def load(wanted: list[str]) -> dict[str, object]:
        names = _module("program")  # not __main__, so that its demonstration does not run
        try:  # noqa: SIM105, as contextlib is slow to import
            exec(setup, names)
        except Exception:
            pass  # It may need the program's classes. The judge runs it too, and reports errors.
        names.pop(entry_point or "", None)
        _execute(source, names)
        return {name: names[name] for name in wanted if name in names}

    operations: dict[str, Callable[..., object]] = {
        "load": load,
        "call": lambda function, arguments, keywords: function(*arguments, **keywords),
        "item": lambda container, key: container[key],
        **{operation.__name__: operation for operation in (getattr, setattr, iter, next, len)},
        "bool": bool,
    }
    try:
        Judge(ends, operations).reply([])
    except EOFError:
        return


def _module(name: str) -> dict[str, Any]:
    module = sys.modules[name] = type(sys)(name)
    return vars(module)


def _execute(source: str, names: dict[str, Any]) -> None:
    exec(compile(source, "<program>", "exec", dont_inherit=True), names)
