"""Run the tests, with stand-ins that forward their calls to the program's sandbox."""

from __future__ import annotations

import builtins

from cotrain.sandbox.guest.start import describe, finish
from cotrain.sandbox.guest.wire import DEEPEST, Channel, rebuilt_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_GARBLED = "the program wrote to a file descriptor that is not its own"


class Program(Channel):
    """The other sandbox, of which nothing is believed but the values that it returns."""

    def __init__(self, ends: tuple[int, int]) -> None:
        super().__init__(ends)
        self.results: list[object] = []
        """What its last call returned, if there was one, for feedback."""
        self._allowed: set[tuple[str, int]] = set()  # each operation, with its object's identity

    def ask(self, operation: str, *operands: object) -> Any:
        sent = self.request(operation, operands)
        try:
            kind, value = self.reply(sent)
            error = None if kind == "returned" else _exception(operation, *value)
        except EOFError:
            finish("ended")
        except MemoryError:
            finish("memory")
        except RecursionError:
            finish("failed", f"the program gave a value that is nested over {DEEPEST} levels deep")
        except Exception:
            finish("failed", _GARBLED)
        if error is not None:
            raise error
        if operation == "call":
            self.results = [value]
        return value

    def perform(self, operation: str, operands: tuple[Any, ...]) -> object:
        """Call a function that a test has passed, or advance an iterator. Nothing else is done."""
        if not operands or (operation, id(operands[0])) not in self._allowed:
            finish("failed", _GARBLED)
        return (
            next(operands[0]) if operation == "next" else operands[0](*operands[1], **operands[2])
        )

    def label(self, value: object) -> str:
        kind, name = type(value), getattr(value, "__name__", "")
        if vars(builtins).get(name) is value:
            return name  # the program uses its own
        if callable(value) and not isinstance(value, type):
            self._allowed.add(("call", id(value)))
            return "a function"
        if kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__"):
            self._allowed.add(("next", id(value)))
            return "an iterator"
        what = f"the class {name}" if isinstance(value, type) else f"an instance of {kind.__name__}"
        finish("unrunnable", f"it passes {what} to the program, which cannot be given one")

    def stand_in(self, label: str) -> Remote:
        return Remote(self)


class Remote:
    """An object that stays with the program, such as a function, an iterator or a match.

    Comparisons and arithmetic are not forwarded. They would show the program the expected value,
    and let it decide the result.
    """

    def __init__(self, program: Program) -> None:
        vars(self).update(_ask=program.ask)

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        return self._ask("call", self, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._ask("getattr", self, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._ask("setattr", self, name, value)

    def __getitem__(self, key: object) -> Any:
        return self._ask("item", self, key)

    def __iter__(self) -> Any:
        return self._ask("iter", self)

    def __next__(self) -> Any:
        return self._ask("next", self)

    def __len__(self) -> Any:
        return self._ask("len", self)

    def __bool__(self) -> Any:
        return self._ask("bool", self)

    def __repr__(self) -> str:
        return "<object>"


def judge(
    ends: tuple[int, int],
    setup: CodeType,
    tests: list[tuple[str, CodeType]],
    wanted: list[str],
    modules: list[str],
    setup_uses_program: bool,
    entry_point: str | None,
) -> None:
    program = Program(ends)
    defined = _load(program, wanted)
    # A test must not fall back on a stub or a builtin for the name that it is meant to test.
    for name in wanted:
        if name not in defined and (name == entry_point or name in vars(builtins)):
            finish("failed", f"NameError: name '{name}' is not defined")
    names = {"__name__": "tests"} | {name: __import__(name) for name in modules} | defined
    try:
        exec(setup, names)
    except MemoryError:
        raise
    except Exception as error:
        finish("failed" if setup_uses_program else "setup", _described(error))
    if entry_point:
        names[entry_point] = defined[entry_point]
    for _, code in tests:
        program.results = []
        try:
            exec(code, names)
        except MemoryError:
            raise
        except BaseException as error:
            if isinstance(error, ImportError) and "description" not in vars(error):  # a test's own
                finish("unrunnable", _described(error))
            finish("failed", _feedback(error, tests, program.results))
    finish("passed")


def _load(program: Program, wanted: list[str]) -> dict[str, object]:
    try:
        offered = program.ask("load", wanted)
    except Exception as error:
        finish("failed", _described(error))
    if type(offered) is not dict:
        finish("failed", _GARBLED)
    return {name: offered[name] for name in wanted if name in offered}


def _exception(operation: str, standard_name: str, description: str) -> Exception:
    """Return the program's error as a standard one, which a test may expect and catch."""
    error = rebuilt_error(operation, standard_name, description)
    if error is None:
        finish("failed", str(description))
    return error


def _described(error: BaseException) -> str:
    try:
        return str(vars(error).get("description") or describe(error))
    except Exception:  # its message may hold a returned value that cannot be printed
        return type(error).__name__


def _feedback(
    error: BaseException, tests: list[tuple[str, CodeType]], results: list[object]
) -> str:
    sources = {code.co_filename: source for source, code in tests}
    line, trace = "", error.__traceback__
    while trace:
        if source := sources.get(trace.tb_frame.f_code.co_filename):
            line = "".join(source.split("\n")[trace.tb_lineno - 1 : trace.tb_lineno]).strip()
        trace = trace.tb_next
    if not isinstance(error, AssertionError) or "description" in vars(error):
        return f"{_described(error)[:150]} in: {line}"
    if not results:
        return f"failed: {line}"
    try:
        got = repr(results[0])
    except (ValueError, RecursionError):
        got = "a value too large to show"
    return f"got {got if len(got) <= 100 else f'{got[:100]}...'} in: {line}"
