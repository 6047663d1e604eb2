"""Compile a problem's tests, and decide which of their names the program may define.

A program that could define `set` or `math` for the tests could make any comparison true.

With an entry point, the tests take only that name from the program. Otherwise they take the names
that neither they, the setup code nor Python define, or failing those the one builtin that they use.
"""

import builtins
import dis
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType

from cotrain.errors import UserError


@dataclass(frozen=True)
class Suite:
    setup: CodeType
    tests: list[tuple[str, CodeType]]
    wanted: list[str]
    """The names that come from the program."""
    modules: list[str]
    """Standard modules that the tests use without importing them."""
    setup_uses_program: bool
    """If so, an error in the setup is the program's."""


def prepare(setup: str, tests: Sequence[str], entry_point: str | None) -> Suite:
    if not tests:
        raise UserError("sandbox: a problem has no tests, so every program would pass")
    if setup.rstrip().endswith(":"):  # a stub without even a docstring
        setup = f"{setup.rstrip()} pass"
    setup_code = _compiled(setup, "<setup>")
    test_codes = [_compiled(test, f"<test {n}>") for n, test in enumerate(tests, 1)]

    setup_uses = set(_global_uses(setup_code))
    test_uses = {use for code in test_codes for use in _global_uses(code)}
    uses = setup_uses | test_uses
    free = {name for _, name in uses} - {name for how, name in uses if how == "bind"}
    modules = {name for how, name in uses if how == "dot"} & free & sys.stdlib_module_names
    wanted = {entry_point} if entry_point else free - modules - vars(builtins).keys()
    if not wanted:  # the function under test is named like a builtin, as MBPP's `sum` is
        wanted = {name for _, name in test_uses} & (free - modules)
        if len(wanted) > 1:
            raise UserError(
                f"sandbox: the tests use only the builtins {', '.join(sorted(wanted))}; "
                "give the problem an entry point to say which one the program defines"
            )
    if not wanted:
        raise UserError("sandbox: the tests use nothing of the program, so every one would pass")
    return Suite(
        setup=setup_code,
        tests=list(zip(tests, test_codes, strict=True)),
        wanted=sorted(wanted),
        modules=sorted(modules),
        setup_uses_program=any(name in wanted & free for _, name in setup_uses),
    )


def _compiled(source: str, name: str) -> CodeType:
    try:
        # Under `python -O`, the default would remove the asserts.
        return compile(source, name, "exec", dont_inherit=True, optimize=0)
    except (SyntaxError, ValueError) as error:
        raise UserError(f"sandbox: a problem's {name[1:-1]} is not valid Python: {error}") from None


def _global_uses(code: CodeType) -> Iterator[tuple[str, str]]:
    """Find each global name that is bound, read, or read for an attribute ("dot")."""
    for step, following in pairwise(dis.get_instructions(code)):
        if step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            yield "bind", step.argval
        elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            yield "dot" if following.opname in ("LOAD_ATTR", "LOAD_METHOD") else "read", step.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_uses(constant)
