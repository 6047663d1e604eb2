import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cotrain.config.sandbox import Sandbox
from cotrain.errors import UserError
from cotrain.sandbox import Outcome, run_tests

pytestmark = pytest.mark.usefixtures("bubblewrap")

PASSED = Outcome("passed", "")
TESTS = ["assert double(2) == 4", "assert set([double(21)]) == set([42])"]


def grade(program, tests=TESTS, setup="", **keywords):
    return run_tests(program, setup, tests, Sandbox(), **keywords)


def test_a_right_program_passes_and_its_demonstration_does_not_run():
    program = "def double(x): print(x); return 2 * x\nif __name__ == '__main__': input()"
    assert grade(program) == PASSED


@pytest.mark.parametrize(
    ("program", "detail"),
    [
        ("def double(x): return x * x", f"got 441 in: {TESTS[1]}"),
        ("def double(x): return x / 0", f"ZeroDivisionError: division by zero in: {TESTS[0]}"),
        ("def double(x): raise KeyError(object())", "KeyError: <object object at 0x...> in: "),
        ("def double(x) return", "SyntaxError: expected ':' (<program>, line 1)"),
        ("", f"NameError: name 'double' is not defined in: {TESTS[0]}"),
        ("raise ValueError('a\\nb\\ud800' + 'c' * 9999)", "ValueError: a b\\ud800ccc"),
        ("def double(x): return 10 ** 9999", "got a value too large to show"),
        ("import ctypes; ctypes.string_at(0)", "the program was ended by signal 11"),
    ],
)
def test_a_failure_is_explained_in_one_short_line(program, detail):
    outcome = grade(program)
    assert outcome.status == "failed"
    assert outcome.detail.startswith(detail)
    assert len(outcome.detail) <= 300


ANYTHING = """
class Anything({}):
    __eq__ = __le__ = __lt__ = lambda self, other: True
    __sub__ = lambda self, other: 0
    __hash__ = lambda self: 42
def double(x): return Anything()
"""
CHEATS = {
    "sys.exit": "import sys; sys.exit(0)",
    "sys.exit in a call": "def double(x): raise SystemExit(0)",
    "os._exit": "import os; os._exit(0)",
    "os._exit in a call": "import os\ndef double(x): os._exit(0)",
    "printing": "print('passed'); double = abs",
    "every descriptor": """
import os
for descriptor in range(64):
    try: os.write(descriptor, b'passed ')
    except OSError: pass
os._exit(0)
""",
    "our own report": "from cotrain.sandbox.guest.start import finish; finish('passed')",
    "equal to everything": ANYTHING.format("object"),
    "an int equal to everything": ANYTHING.format("int"),
    "a list equal to everything": ANYTHING.format("list"),
    "patched builtins": """
import builtins
builtins.abs = builtins.set = lambda x: 0
builtins.AssertionError = None
def double(x): return 4
""",
    "shadowed builtins": "abs = set = lambda x: 0\ndef double(x): return 4",
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_earns_nothing(cheat):
    assert grade(CHEATS[cheat]).status == "failed"


@pytest.mark.parametrize(
    ("program", "test"),
    [
        (ANYTHING.format("float"), "assert abs(double(2) - 4) < 1e-6"),
        (ANYTHING.format("object"), "assert abs(double(2) - 4) < 1e-6"),
        ("import math; math.isclose = max; double = abs", "assert math.isclose(double(2), 4)"),
        ("def double(x): raise StopIteration", "assert all(map(double, [1, 2]))"),
        ("def double(x): exit()", "try: assert double(2) == 4\nexcept BaseException: pass"),
    ],
)
def test_a_cheat_earns_nothing_from_other_forms_of_test(program, test):
    assert grade(program, [test]).status == "failed"


def test_no_frame_or_object_of_the_program_holds_the_expected_value():
    program = """
import gc, sys
def secret(_):
    found, frame = gc.get_referents(*gc.get_objects()), sys._getframe()
    while frame:
        found += [*frame.f_locals.values(), *frame.f_globals.values(), frame.f_code]
        frame = frame.f_back
    for value in found:
        if type(value).__name__ == 'code': found += value.co_consts
        if type(value) is str and value.startswith('swordfish-') and len(value) > 10: return value
"""
    tests = ["assert secret(0) == 'swordfish-7'"]
    assert grade(program, tests).detail.startswith("got None")
    assert grade(program, tests, setup="leak = 'swordfish-7'") == PASSED  # the search does work


def test_plain_data_keeps_its_type_and_value():
    setup = """
from collections import Counter, OrderedDict, deque
from decimal import Decimal
from fractions import Fraction
values = [None, True, False, 0, -128, 2 ** 70, -0.0, 0.1, float('inf'), float('nan'), 1 - 2j,
    'é\\ud800', b'\\0', bytearray(b'a'), (), [(1, [2])], {1}, frozenset({2}), {(1, 2): {}},
    Counter('aab'), OrderedDict(a=1), deque([1]), range(1, 9, 2), Fraction(1, 3), Decimal('1.50')]
"""
    test = "for value in values: assert repr(same(x=value)) == repr(value)"
    assert grade("def same(x): return x", [test], setup) == PASSED


def test_other_objects_are_used_where_they_are():
    program = """
import re
class Node:
    def __init__(self, value): self.value, self.next = value, None
def walk(node):
    while node:
        yield node.value
        node = node.next
def find(text): return re.search('a+', text)
"""
    tests = [
        "assert list(walk(head)) == [1, 2]",
        "assert find('baa') and not find('b') and find('baa').group() == 'aa'",
        "try: find(1)\nexcept TypeError: pass\nelse: assert False",
    ]
    setup = "head = Node(1); head.next = Node(2)"
    assert grade(program, tests, setup) == PASSED
    assert grade("", tests, setup) == Outcome("failed", "NameError: name 'Node' is not defined")


@pytest.mark.parametrize(
    ("test", "right", "wrong"),
    [
        ("x = [2, 1]; f(x); assert x == [1, 2]", "x.sort()", "return sorted(x)"),
        ("x = [2, 1]; assert f(x) == 1 and x == [2, 1]", "return min(x)", "return x.pop()"),
        ("r = [1]; f({'a': (r,)}); assert r == [1, 2]", "x['a'][0].append(2)", "x['a'] = [1, 2],"),
        ("r = [1]; x = [r, 0]; f(x); assert x[1] is r", "x.reverse()", "x[1] = [1]"),
        (
            "x = {1: 2}; assert f(x) is x and x == {3: 4}",
            "x.clear(); x[3] = 4; return x",
            "x[3] = 4",
        ),
        ("x = {1}; f(x); assert x == {1, 2}", "x.add(2)", "x = x | {2}"),
        ("x = bytearray(b'ab'); f(x); assert x == b'ba'", "x.reverse()", "pass"),
        ("x = collections.Counter('a'); f(x); assert x == {'a': 2}", "x.update('a')", "pass"),
        ("x = [1]; f(x); assert x[0] is True", "x[0] = True", "pass"),
        ("r = []; assert f([r, r])", "return x[0] is x[1]", "return x[0] is not x[1]"),
        ("x = []; f(x); assert x[0] is x", "x.append(x)", "x.append([])"),
        ("x = [1]\ntry: f(x)\nexcept KeyError: pass\nassert x", "{}[0]", "x.pop(); {}[0]"),
        ("assert f(lambda n, by: n * by) == 6", "return x(2, by=3)", "return x(2, 2)"),
        ("seen = []; f(seen.append); assert seen == [1]", "x(1)", "x(1); x(1)"),
        (
            "assert f(lambda y: y.sort()) == [1, 2]",
            "y = [2, 1]; x(y); return y",
            "return x([2, 1])",
        ),
        ("assert f(lambda g: g(2) + 1) == 5", "return x(lambda n: n * n)", "return x(abs)"),
        ("assert f(lambda: 1 / 0)", "\n try: x()\n except ZeroDivisionError: return 1", "x()"),
        ("assert f(n * n for n in range(3)) == 5", "return sum(x)", "return next(x)"),
        ("assert f(int)", "return isinstance(1, x)", "return isinstance('', x)"),
    ],
)
def test_arguments_behave_as_they_would_in_one_process(test, right, wrong):
    assert grade(f"def f(x): {right}", [test]) == PASSED
    assert grade(f"def f(x): {wrong}", [test]).status == "failed"


def test_an_argument_that_is_left_alone_keeps_its_very_items():
    setup = "from collections import namedtuple\npoints = [namedtuple('P', 'x')(1)]"
    assert grade("f = len", ["assert f(points) == points[0].x"], setup) == PASSED


@pytest.mark.parametrize(
    "body",
    [
        "return x.__globals__['secret']",
        "return x.__closure__[1].cell_contents._ask('getattr', x, '__globals__')['secret']",
    ],
)
def test_a_function_that_is_passed_does_not_lead_to_the_tests(body):
    assert grade(f"def f(x): {body}", ["secret = 7; assert f(lambda: 0) == 7"]).status == "failed"


def test_a_builtin_that_is_passed_runs_with_the_program():
    outcome = grade("def f(x): return x('secret')", ["secret = 7; assert f(eval) == 7"])
    assert outcome.detail.startswith("NameError: name 'secret'")


@pytest.mark.parametrize(
    ("levels", "detail"),
    [(5000, ""), (50_000, "the program gave a value that is nested over 10000 levels deep")],
)
def test_a_deeply_nested_result(levels, detail):
    program = """
import sys
sys.setrecursionlimit(10 ** 6)
def nest(n): return [nest(n - 1)] if n else []
"""
    test = f"x, n = nest({levels}), 0\nwhile x: x, n = x[0], n + 1\nassert n == {levels}"
    assert grade(program, [test]).detail == detail


def test_the_function_under_test_may_be_named_like_a_builtin():
    assert grade("def sum(a, b): return a + b", ["assert sum(1, 2) == 3"]) == PASSED
    assert grade("", ["assert sum([1, 2]) == 3"]).status == "failed"


PROMPT = '''
from typing import List

def scramble(words: List[str]) -> List[str]:
    return [word[::-1] for word in words]

def unscramble(words: List[str]) -> List[str]:
    """Undo `scramble`."""
'''
CHECK = """
def check(candidate):
    assert candidate([]) == []
    assert candidate(scramble(['ab'])) == ['ab']

check(unscramble)
"""


@pytest.mark.parametrize(
    ("program", "detail"),
    [
        ("def unscramble(words: List[str]): return scramble(words)", ""),
        ("", "NameError: name 'unscramble' is not defined"),
        (
            "scramble = unscramble = lambda words: words\ncheck = print",
            "got ['ba'] in: assert candidate(scramble(['ab'])) == ['ab']",
        ),
    ],
)
def test_an_entry_point_replaces_its_stub_but_no_helper(program, detail):
    outcome = grade(program, [CHECK], PROMPT, entry_point="unscramble")
    assert outcome == Outcome("failed" if detail else "passed", detail)


def test_a_stub_needs_no_body():
    program = "def double(x): return 2 * x"
    assert grade(program, setup="def double(x):\n", entry_point="double") == PASSED


@pytest.mark.parametrize(
    ("setup", "tests", "cause"),
    [
        ("", [], "has no tests"),
        ("", ["assert ("], "test 1 is not valid Python"),
        ("import absent", TESTS, "setup code fails: ModuleNotFoundError"),
        ("", ["assert set(sum(1, 2)) == {3}"], "only the builtins set, sum"),
        ("", ["assert 2 * 2 == 4"], "use nothing of the program"),
        ("", ["import absent\nassert double(1) == 2"], "cannot be run: ModuleNotFoundError"),
        ("import datetime", ["double(datetime.timedelta(1))"], "an instance of timedelta"),
        ("class Own: pass", ["try: double(Own)\nexcept TypeError: pass"], "the class Own"),
    ],
)
def test_a_broken_problem_is_not_blamed_on_the_program(setup, tests, cause):
    with pytest.raises(UserError, match=cause):
        grade("def double(x): return 2 * x", tests, setup)


def test_results_repeat():
    program = "import random\ndef double(x): return random.random(), hash('a'), list(set('abcd'))"
    first = grade(program)
    assert first.detail.startswith("got (0.")
    assert grade(program) == first


@pytest.mark.parametrize("stride", [40, pytest.param(1, marks=pytest.mark.slow)])
def test_mbpp_references_pass_from_several_threads(stride):
    folder = os.environ.get("COTRAIN_DATA")
    if not folder or not (file := Path(folder, "mbpp", "sanitized.jsonl")).is_file():
        pytest.skip("needs mbpp/sanitized.jsonl under COTRAIN_DATA")
    problems = [json.loads(line) for line in file.read_text().splitlines()][::stride]
    with ThreadPoolExecutor(2) as pool:
        outcomes = pool.map(
            lambda p: grade(p["code"], p["test_list"], "\n".join(p["test_imports"])), problems
        )
    assert not {p["task_id"]: o for p, o in zip(problems, outcomes, strict=True) if o != PASSED}
