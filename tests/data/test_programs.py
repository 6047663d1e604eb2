import csv
import gzip
import io
import json

import pytest

from cotrain.config.data import Source
from cotrain.config.sandbox import Sandbox
from cotrain.core.problem import Problem
from cotrain.data.splits import held_out, make_splits
from cotrain.errors import UserError
from cotrain.sandbox import run_tests
from cotrain.tasks.sources import read_source

ASSERTS = ["assert twice(1) == 2", "assert twice('a') == \"aa\""]
MBPP = {"task_id": 7, "text": "Double it.", "code": "def twice(x):\r\n\treturn 2 * x "}
MBPP |= {"test_list": ASSERTS, "test_setup_code": "one = 1"}
PROMPT = '\ndef twice(x):\n    """Double it."""\n'
CHECK = "def check(candidate):\n    assert candidate(1) == 2\n"
HUMANEVAL = {"task_id": "Own/0", "prompt": PROMPT, "canonical_solution": "    return 2 * x\n"}
HUMANEVAL |= {"test": CHECK, "entry_point": "twice"}


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("save", [list, as_csv])
@pytest.mark.parametrize("options", [{"layout": "code"}, {"layout": None}])
def test_layouts(read_rows, save, options):
    assert read_rows(save([MBPP]), **options) == [
        Problem(
            "7",
            "Double it.\nYour code should pass this test:\nassert twice(1) == 2",
            solution="def twice(x):\n\treturn 2 * x ",
            tests=tuple(f"one = 1\n{test}" for test in ASSERTS),
        )
    ]
    assert read_rows(save([HUMANEVAL]), **options) == [
        Problem(
            "Own/0",
            PROMPT,
            solution=f"{PROMPT}    return 2 * x\n",
            tests=(f"{CHECK}\ncheck(twice)",),
            test_setup=PROMPT,
            entry_point="twice",
        )
    ]


@pytest.mark.parametrize(
    ("tests", "shown"),
    [
        (["assert twice(21) == 42"], "twice(21)"),
        (["assert twice(21) == 42", "assert twice( 21 )==42  # again"], "twice(21)"),
        (["assert 42 == twice(21), 'not 42'"], "twice(21)"),
        (["assert math.isclose(abs(twice(x=21)), 42)"], "twice(x=21)"),
        (["assert Box(21).twice() == Box(42)"], "Box(21).twice()"),
        (["x = [21]\ntwice(x)\nassert x == [42]"], "twice(x)"),
        (["assert sum(21, 21) == 42"], "sum(21, 21)"),
    ],
)
def test_an_only_test_is_shown_without_its_expected_value(read_rows, tests, shown):
    [problem] = read_rows([MBPP | {"test_list": tests}], layout="code")
    assert problem.question == f"Double it.\nYour code will be used like this:\n{shown}"


def test_imports_are_the_setup(read_rows):
    [problem] = read_rows([MBPP | {"test_imports": ["import math", "import re"]}], layout="code")
    assert problem.test_setup == "import math\nimport re"


def test_fixtures_can_build_on_the_programs_classes(read_rows, bubblewrap):
    code = (
        "class Node:\n  left = None\ndef depth(node):\n  return 1 + depth(node.left) if node else 0"
    )
    row = {"text": "Depth.", "code": code, "test_list": ["assert depth(root) == 2"]}
    [problem] = read_rows(
        [row | {"test_setup_code": "root = Node()\nroot.left = Node()"}], layout="code"
    )
    assert run_tests(code, "", problem.tests, Sandbox()).status == "passed"


def test_gzipped(tmp_path):
    path = tmp_path / "a.jsonl.gz"
    path.write_bytes(gzip.compress(f"{json.dumps(HUMANEVAL)}\n".encode() * 2))
    assert len(read_source(Source(source=str(path)), tmp_path, layout="code")["train"]) == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (MBPP | {"test_list": []}, "row 1: there are no tests"),
        (MBPP | {"test_list": ["assert 1", "assert ("]}, "row 1: test 2 .* not valid Python"),
        (MBPP | {"test_list": ["# later"]}, "row 1: .* only a comment"),
        (MBPP | {"test_list": "[twice(1) == 2]"}, "row 1: .* must hold a list"),
        (MBPP | {"test_setup_code": "one ="}, "row 1: the tests' setup is not valid"),
        (MBPP | {"test_list": ["assert 2 * 1 == 2"]}, "row 1: .* nothing of the program"),
        (MBPP | {"test_list": ["return twice(1)"]}, "row 1: .* not valid Python"),
        (MBPP | {"test_imports": ["import re, numpy"]}, "row 1: the tests import numpy"),
        (HUMANEVAL | {"test": f"from scipy.io import x\n{CHECK}"}, "row 1: .* import scipy.io"),
        (HUMANEVAL | {"test": " "}, "row 1: there are no tests"),
        (HUMANEVAL | {"test": "def check(:"}, "row 1: 'test' is not valid Python"),
        (HUMANEVAL | {"test": "assert twice(1)"}, "row 1: .* function check"),
        (HUMANEVAL | {"entry_point": "thrice"}, "row 1: .* entry point 'thrice'"),
        (HUMANEVAL | {"canonical_solution": "return 2 * x"}, "row 1: .* indentation"),
        ({"question": "q", "answer": "1"}, "no tests among 'question', 'answer'"),
    ],
)
def test_refusals(read_rows, row, message):
    with pytest.raises(UserError, match=f"data.jsonl.*{message}"):
        read_rows([row], layout="code", need_answers=False)


@pytest.mark.parametrize("row", [MBPP, HUMANEVAL])
def test_a_study_of_another_task_is_told(read_rows, row):
    with pytest.raises(UserError, match=r"set `data\.task: code`"):
        read_rows([row], need_answers=False)


def test_programs_that_differ_in_case_or_spacing_stay_apart(read_rows):
    tests = [[f"assert twice('{text}')", "assert twice(1)"] for text in ("a b", "A b", "a  b")]
    rows = [MBPP | {"test_list": test} for test in (*tests, [*tests[0], "assert 1"], tests[0])]
    kept, report = held_out({"train": read_rows(rows, layout="code")}, [], seed=0)
    firsts = sorted(problem.tests[0].removeprefix("one = 1\n") for problem in kept)
    assert firsts == sorted(first for first, _ in tests)
    assert (report["duplicates"], report["conflicting_answers"]) == (2, 1)


def test_sanitized_mbpp(real_file, tmp_path):
    given = read_source(
        Source(source=str(real_file("mbpp/sanitized.jsonl"))), tmp_path, layout="code"
    )
    _, report = make_splits(given, validation_size=40, test_size=59, seed=0)
    assert {name: count for name, count in report.items() if count} == {
        "read": 399,
        "train": 300,
        "validation": 40,
        "test": 59,
    }
