import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.config.sandbox import Sandbox
from cotrain.core.problem import Problem
from cotrain.errors import UserError
from cotrain.tasks.code.task import CodeTask
from plays import Play

TASK = CodeTask(Sandbox(seconds=1))
DOUBLE = "def double(x):\n    return 2 * x"
PROBLEM = Problem("p", "Double it.", solution=DOUBLE, tests=("assert double(4) == 8",))


def writes(program):
    return f"<think></think> <answer>\n{program}\n</answer>"


@pytest.mark.parametrize(
    ("response", "program"),
    [
        (writes(DOUBLE), DOUBLE),
        (writes(f"Here:\n```python\n{DOUBLE}\n```\nDone."), DOUBLE),
        (f"<think>```\nx = 1\n```</think> <answer>```py\n{DOUBLE}\n```</answer>", DOUBLE),
        (f"<think>So:\n```python\n{DOUBLE}\n```", DOUBLE),
        (writes("x = 1 < 2"), "x = 1 < 2"),
        (f"<think></think> <answer>\n{DOUBLE}", None),
        (writes(""), None),
    ],
)
def test_finding_the_program(response, program):
    assert TASK.answer(PROBLEM, response) == program


@pytest.mark.parametrize("wrap", ["<think></think>\n{}".format, writes])
@pytest.mark.parametrize(
    "blocks",
    [
        [DOUBLE, "print(double(5))", "10"],
        [DOUBLE, "def test_double():\n    assert double(1) == 2"],
        [DOUBLE, ">>> def double(x): pass"],
        ["pip install nothing", DOUBLE, "result = double(5)"],
        ["def double(x):\n    return x", DOUBLE],
    ],
)
def test_the_program_is_told_from_drafts_and_examples(wrap, blocks):
    response = wrap("\nAnd:\n".join(f"```python\n{block}\n```" for block in blocks))
    assert TASK.answer(PROBLEM, response) == DOUBLE
    assert set(DOUBLE.splitlines()) <= {step.text for step in TASK.steps(response)}


@pytest.mark.parametrize("program", ["double = lambda x: 2 * x", "def aux(x):\n    return 2 * x"])
def test_a_lambda_or_a_teammates_helper_is_a_program_too(program):
    assert TASK.answer(PROBLEM, f"```\n{program}\n```\nThen:\n```\nprint(1)\n```") == program


def test_a_test_that_cannot_be_run_names_its_problem(bubblewrap):
    problem = Problem("odd", "Double it.", tests=("assert double(object())",))
    with pytest.raises(UserError, match=r"problem odd: .* an instance of object"):
        TASK.grade(problem, writes(DOUBLE))


@given(st.lists(st.sampled_from(["<answer>", "</answer>", "```", "\n", " ", "x"])).map("".join))
def test_steps_lie_where_they_say(rest):
    text = f"<think></think>{rest}"
    assert all(text[s.start : s.end] == s.text for s in TASK.steps(text))


def test_without_reasoning_an_evaluator_is_shown_the_programs_lines_with_their_indentation():
    assert "Step 1: def double(x):\nStep 2:     return 2 * x" in TASK.show(writes(DOUBLE))["steps"]


def test_grpo_rewards_only_a_program_that_passes(bubblewrap):
    cheats = ["print('passed')", "import os; os._exit(0)", "def double(x):\n    while True: pass"]
    play = Play("grpo", 4, TASK, {"rewards": {"right": 1, "block": 0}})
    play.step([PROBLEM], generator=[TASK.demonstration(PROBLEM), *map(writes, cheats)])
    assert play.rewards("generator") == [1, 0, 0, 0]


def test_a_teams_parts_are_one_program_and_it_hears_what_failed(bubblewrap):
    lead = writes("def double(x):\n    return aux(x)")
    helpers = [writes(f"def aux(x):\n    return {n} * x\ndef double(x): pass") for n in (2, 3)]
    play = Play("magrpo", task=TASK).step([PROBLEM], generator=[lead] * 6, teammate_1=helpers * 3)
    assert play.rewards("generator") == pytest.approx([1.45, 0.45, 1, 0, 1, 0])
    assert "got 12 in: assert double(4) == 8" in play.of("teammate-1")[4].request.prompt.observation
