"""Run the model's code. It can tamper with everything here, so nothing here decides a grade."""

from __future__ import annotations

import sys

from cotrain.sandbox.guest.start import describe
from cotrain.sandbox.guest.wire import Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any


def run_script(source: str) -> None:
    try:
        _execute(source, _module("__main__"))
    except SystemExit as stop:
        if stop.code:
            raise
    finally:
        sys.stdout.flush()  # in case it was replaced by a buffered one


def serve(ends: tuple[int, int], source: str, setup: CodeType, entry_point: str | None) -> None:
    """Answer the judge's requests until it ends."""
    objects: list[object] = []
    numbers: dict[int, int] = {}

    def refer(value: object) -> int:
        if id(value) not in numbers:
            numbers[id(value)] = len(objects)
            objects.append(value)
        return numbers[id(value)]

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
    channel = Channel(ends, refer, objects.__getitem__)
    while True:
        try:
            operation, operands = channel.receive()
        except EOFError:
            return
        try:
            channel.send(("returned", operations[operation](*operands)))
        except MemoryError:
            raise
        except BaseException as error:
            standard = next(k for k in type(error).__mro__ if k.__module__ == "builtins")
            channel.send(("raised", (standard.__name__, describe(error))))


def _module(name: str) -> dict[str, Any]:
    module = sys.modules[name] = type(sys)(name)
    return vars(module)


def _execute(source: str, names: dict[str, Any]) -> None:
    exec(compile(source, "<program>", "exec", dont_inherit=True), names)
