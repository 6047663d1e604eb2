"""From the columns of MBPP and HumanEval to programs to write. Nothing here runs any code."""

import ast
import re
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from cotrain.config.data import Columns
from cotrain.core.problem import Problem
from cotrain.data.cells import cell_text, column_text, one_text, parse_list, unix_lines
from cotrain.data.columns import Layout, find_layout, read_rows
from cotrain.data.table import ID, QUESTION, Row, Table, find_column
from cotrain.errors import UserError
from cotrain.sandbox.suite import prepare

TEST_LIST = "test_list"
TEST = "test"
ENTRY_POINT = "entry_point"
SETUP = ("test_imports", "test_setup_code")
CODE = ("canonical_solution", "code", "solution")
PROGRAM_HEADER = (TEST_LIST, ENTRY_POINT, "task_id")
SHOULD_PASS = "Your code should pass this test:"
WILL_BE_USED = "Your code will be used like this:"


def has_tests(table: Table) -> bool:
    """Return whether it has the layout of MBPP or HumanEval."""
    if find_column(table, [TEST_LIST]):
        return True
    return bool(find_column(table, [TEST]) and find_column(table, [ENTRY_POINT, CODE[0]]))


def to_programs(table: Table, columns: Columns) -> list[Problem]:
    """Return one problem a row, in order."""
    if columns.answer:
        raise UserError(f"{table.name}: programs are graded by tests; remove `columns.answer`")
    asserts, test, entry = (find_column(table, [name]) for name in (TEST_LIST, TEST, ENTRY_POINT))
    if asserts:
        setup = [find_column(table, [name]) for name in SETUP]
        read = partial(
            _mbpp, layout=(layout := _layout(table, columns)), asserts=asserts, setup=setup
        )
    elif test and entry:
        read = partial(
            _humaneval, layout=(layout := _layout(table, columns)), test=test, entry=entry
        )
    else:
        found = ", ".join(repr(column[:40]) for column in table.columns)
        raise UserError(
            f"{table.name}: no tests among {found}; programs need '{TEST_LIST}' as in MBPP, "
            f"or '{TEST}' and '{ENTRY_POINT}' as in HumanEval"
        )
    return read_rows(table, columns, layout, read, [TEST_LIST, TEST, ENTRY_POINT, *SETUP])


def _layout(table: Table, columns: Columns) -> Layout:
    return find_layout(
        table,
        columns,
        answer_names=(),
        question_names=(*QUESTION, "text"),
        solution_names=CODE,
        id_names=(*ID, "task_id"),
    )


def _mbpp(row: Row, layout: Layout, asserts: str, setup: list[str | None]) -> Problem:
    tests = _snippets(row[asserts], asserts)
    if not tests:
        raise UserError(f"there are no tests in '{asserts}'")
    for number, test in enumerate(tests, 1):
        if not _statements(test, f"test {number} in '{asserts}'"):
            raise UserError(f"test {number} in '{asserts}' is only a comment")
    imports, fixtures = ("\n".join(_snippets(row[c], c)) if c else "" for c in setup)
    for code in (imports, fixtures):
        _statements(code, "the tests' setup")
    # Fixtures may use the program's own classes, which only a test can reach.
    whole = tuple(f"{fixtures}\n{test}" if fixtures else test for test in tests)
    wanted = _check_runnable(imports, whole, None)
    question = f"{layout.question_in(row)}\n{_example(tests, wanted)}"
    solution = _column_code(row, layout.solution) or None
    return layout.problem(row, question, solution=solution, tests=whole, test_setup=imports or None)


def _humaneval(row: Row, layout: Layout, test: str, entry: str) -> Problem:
    prompt = "\n".join(filter(None, (_column_code(row, column) for column in layout.question)))
    name, checks = column_text(row, entry), _column_code(row, test)
    if not checks:
        raise UserError(f"there are no tests in '{test}'")
    if not _defines(checks, "check", f"'{test}'"):
        raise UserError(f"'{test}' does not define the function check(candidate)")
    if not _defines(prompt, name, f"'{layout.question[-1]}'"):
        raise UserError(f"'{layout.question[-1]}' does not define the entry point '{name}'")
    if prompt.rpartition("\n")[2].strip():  # a spreadsheet trimmed the cell
        prompt += "\n"
    body = _column_code(row, layout.solution)
    if re.match(r"\n*[^\s#]", body) and not prompt.endswith(" ") and f"def {name}" not in body:
        raise UserError(f"'{layout.solution}' has lost the indentation of its first line")
    tests = (f"{checks.rstrip()}\n\ncheck({name})",)
    _check_runnable(prompt, tests, name)
    return layout.problem(
        row,
        prompt,
        solution=prompt + body if body else None,
        tests=tests,
        test_setup=prompt,
        entry_point=name,
    )


def _check_runnable(setup: str, tests: Sequence[str], entry_point: str | None) -> list[str]:
    """Refuse tests that the sandbox cannot run. Return the names that they need of the program."""
    for code in (setup, *tests):
        for node in _statements(code, "a test"):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for module in [node.module or "."] if isinstance(node, ast.ImportFrom) else modules:
                if module.partition(".")[0] not in sys.stdlib_module_names:
                    raise UserError(
                        f"the tests import {module}, but the sandbox has only the standard library"
                    )
    with warnings.catch_warnings(action="ignore"):
        return prepare(setup, tests, entry_point).wanted


def _example(tests: Sequence[str], wanted: Collection[str]) -> str:
    """Show how the program is used, since the description does not even name the function.

    Of an only test, just the calls are shown. Its expected value could be returned as it is.
    """
    first, *others = (ast.Module(_statements(test, "a test"), []) for test in tests)
    if any(ast.dump(other) != ast.dump(first) for other in others):
        return f"{SHOULD_PASS}\n{tests[0]}"
    uses = dict.fromkeys(map(ast.unparse, _uses(first, wanted))) or wanted
    return "\n".join([WILL_BE_USED, *uses])


def _uses(node: ast.AST, wanted: Collection[str]) -> Iterator[ast.AST]:
    """Find the outermost expressions that start with a wanted name, and are no expected value."""
    start = node
    while isinstance(start, ast.Call | ast.Attribute):
        start = start.func if isinstance(start, ast.Call) else start.value
    if isinstance(start, ast.Name) and start.id in wanted:
        yield node
        return
    for child in ast.iter_child_nodes(node):
        yield from (found := list(_uses(child, wanted)))
        if found and isinstance(node, ast.Compare):
            return


def _column_code(row: Row, column: str | None) -> str:
    return _code(row[column], column) if column else ""


def _code(cell: Any, column: str) -> str:
    """Return a cell's code with Unix line ends, but not trimmed as other cells are."""
    if not one_text(cell, column):
        return ""
    if not isinstance(cell, str):
        raise UserError(f"'{column}' must hold Python code, not {cell_text(cell)[:60]}")
    return unix_lines(cell)


def _snippets(cell: Any, column: str) -> list[str]:
    """Read a list, a list written as text, or a single piece of code, without blank ones."""
    items = cell if isinstance(cell, list) else [cell]
    if isinstance(cell, str) and (text := cell.strip()).startswith("["):
        # Taken for code, a broken list could be a test that every program passes.
        if (parsed := parse_list(text)) is None:
            raise UserError(f"'{column}' must hold a list of texts, not {text[:60]!r}")
        items = parsed
    pieces = filter(None, (_code(item, column) for item in items))
    # A lone line has no indentation to keep.
    return [piece if "\n" in piece.strip() else piece.strip() for piece in pieces]


def _defines(source: str, name: str, what: str) -> bool:
    statements = _statements(source, what)
    return any(isinstance(node, ast.FunctionDef) and node.name == name for node in statements)


def _statements(source: str, what: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as "\d"
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = str(error).replace("<unknown>, ", "its ") or "it is nested too deeply"
        raise UserError(f"{what} is not valid Python: {cause}") from None
