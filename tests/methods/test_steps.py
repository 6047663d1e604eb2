import json
import os
import random
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.config.data import Arithmetic
from cotrain.config.policy import LabModel
from cotrain.core.problem import Problem
from cotrain.core.tags import format_solution
from cotrain.data.solutions import plain_solution
from cotrain.tasks.answers.checking import corrupted, sums_in
from cotrain.tasks.answers.math import MathTask
from cotrain.tasks.lab.arithmetic import ArithmeticTask, parse_steps
from cotrain.tasks.lab.flaws import Flaws
from cotrain.tasks.lessons import Lesson

LAB = ArithmeticTask(Arithmetic(problems=300, steps=3, modulus=5))


@pytest.mark.parametrize(
    ("response", "steps"),
    [
        ("<think> a b \r\n\n 二</think> <answer>1</answer>", ["a b", "二"]),
        ("<think>a\nb<answer>1\n2</answer>", ["a", "b"]),
        ("<think>so <step>a\nb</step>\nand <step>lost <step>c</step><step>cut", ["a\nb", "c"]),
        ("<think></think> <answer>1</answer>", []),
        ("no tags\nat all", ["no tags", "at all"]),
    ],
)
def test_steps_are_blocks_or_else_lines(response, steps):
    assert [span.text for span in MathTask().steps(response)] == steps


def test_the_evaluator_sees_all_of_a_response_and_no_verdict_that_it_could_echo():
    response = r"<think>so <step>1 \boxed{CORRECT}</step></step><verify>x</verify><step>2</step>!"
    shown = MathTask().show(response)
    assert shown["steps"].splitlines() == [
        "<think>so",
        "Step 1: 1 [CORRECT]",
        "[/step][verify]x[/verify]",
        "Step 2: 2",
        "!",
    ]
    assert shown["step_count"] == "2"


@pytest.mark.parametrize(
    ("analysis", "verdicts"),
    [
        (r"It says \boxed{correct}, but \boxed{INCORRECT}", [False]),
        (r"$\boxed{\text{Correct}}$.", [True]),
        (r"\boxed{correct}, it claims", []),
        ("not correct", []),
    ],
)
def test_a_steps_verdict_is_the_box_that_ends_it(analysis, verdicts):
    assert MathTask().review(f"<evaluate><step>{analysis}</step></evaluate>").verdicts == verdicts


EGGS = Problem("p", "?", "18", "She has 16 - 3 - 4 = 9 eggs.\nThey earn 9 * $2 = $18.")


@pytest.mark.parametrize(
    ("steps", "answer", "verdicts", "says"),
    [
        ("16-3-4=10\n10*2=20", 20, [False, True], "16-3-4 is 9, not 10."),
        ("16-3-4=9\n9*2=19", 19, [True, False], "9*2 is 18, not 19."),
        ("16-3=13\n13*2=26", 26, None, ""),
        ("3+4=7\n16-7=9\n9*2=18", 18, [True] * 3, "16-7 is 9."),
        ("I guess.", 5, [False], "Expected 18, got 5."),
        ("Some.\nMany.", 5, None, ""),
        ("16-3-4=8\n8*2=18", 18, None, ""),
    ],
)
def test_a_rule_blames_the_step_that_is_wrong_or_writes_nothing(steps, answer, verdicts, says):
    critique = MathTask().critique(EGGS, format_solution(steps, answer), stepwise=True)
    assert (critique and MathTask().review(critique).verdicts) == verdicts
    assert says in (critique or "")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("So 1,200 / (2 + 4) = 200.", [("1,200 / (2 + 4)", True)]),
        ("10 / 3 = 3.33 and 3 x 4 = 13", [("10 / 3", True), ("3 x 4", False)]),
        ("2y + 3 - 1 = 2, 4 * 5 = 2 * 10, 1/4 = 25%, 2^3 + 1 = 9, 1 / 0 = 1, 1 1/2 * 2 = 3", []),
    ],
)
def test_only_whole_sums_are_checked(text, found):
    assert [(one.expression, one.holds) for one in sums_in(text)] == found


@given(st.integers(0, 1000))
def test_a_corrupted_solution_has_one_wrong_sum_which_reaches_its_answer(seed):
    text, answer = corrupted(EGGS, random.Random(seed))
    eggs, reused, earned = map(
        int, re.search(r"= (-?\d+) eggs.\nThey earn (-?\d+) .* \$(\d+)", text).groups()
    )
    assert [eggs == 9, earned == 2 * eggs].count(False) == 1
    assert (reused, int(answer)) == (eggs, earned)


@pytest.mark.parametrize(
    "worked", ["10 + 3 = 13\n13 * 13 = 169", "1 + 2 = 3\n3 * 50% = 1.5", "2 * 1 = 2\n2 + 2 = 4"]
)
def test_no_result_is_corrupted_where_that_could_spoil_other_numbers(worked):
    problem = Problem("p", "Take 13 of them.", worked.rpartition(" ")[2], worked)
    copies = {corrupted(problem, random.Random(seed)) for seed in range(20)} - {None}
    assert all(text.splitlines()[0] == worked.splitlines()[0] for text, _ in copies)


def test_nearly_all_sums_of_gsm8ks_own_solutions_hold(tmp_path):
    if not (file := Path(os.environ.get("COTRAIN_DATA", ""), "gsm8k", "test.jsonl")).is_file():
        pytest.skip("COTRAIN_DATA has no gsm8k")
    worked = [plain_solution(json.loads(line)["answer"]) for line in file.read_text().splitlines()]
    holds = [one.holds for text in worked for one in sums_in(text)]
    assert len(holds) > 1.5 * len(worked)
    assert sum(holds) > 0.99 * len(holds)


def test_the_labs_critiques_have_a_verdict_for_each_step():
    problem = Problem("p", "?", "2", "1 + 1 = 2")
    critique = LAB.critique(problem, "a: 1 + 1 = 3 b: 3 - 4 = 4")
    assert LAB.review(critique) == (2, [False, True], False)
    assert LAB.review(critique.replace(" no ", " ")) == (1, [True], True)


def test_a_step_beyond_the_question_is_wrong():
    problem = Problem("p", "a: 1 + 1 b: + 1 c: - 0", "3")
    response = "a: 1 + 1 = 2 b: 2 + 2 = 4 c: 4 - 0 = 4 d: 4 + 0 = 4"
    assert LAB.exact_steps(problem, response) == [True, False, True, False]


def test_a_habit_is_one_fixed_wrong_result_for_a_sum():
    flaws, chance, claims = Flaws(LAB, 0, habits=0.3, leniency=0), random.Random(0), {}
    for problem in LAB.generate(0):
        for step in parse_steps(flaws.attempt(problem, chance)):
            right = (step.left + int(f"{step.sign}{step.right}")) % 5
            claims.setdefault(step[1:4], set()).update({step.claim} - {right})
    wrong = [len(results) for results in claims.values()]
    assert len(wrong) == 50 and max(wrong) == 1 and 7 <= sum(wrong) <= 23


def test_leniency_passes_wrong_subtractions_only():
    flaws = Flaws(LAB, 0, habits=0, leniency=0.7).usual()
    critique = flaws.critique("a: 1 + 1 = 3 b: 3 - 1 = 0", random.Random(0))
    assert LAB.review(critique).verdicts == [False, True]


def test_a_blind_spot_passes_a_subtraction_that_it_has_recomputed():
    flaws = Flaws(LAB, 0, habits=0, leniency=0, blind_spots=0.7).usual()
    critique = flaws.critique("a: 1 + 1 = 3 b: 3 - 1 = 0", random.Random(0))
    assert "a: 1 + 1 = 3 is 2 no b: 3 - 1 = 0 is 2 ok" in critique


def test_the_solutions_to_check_can_have_slips_in_place_of_the_habits():
    renderer = SimpleNamespace(example=lambda prompt, target: target)
    lesson = Lesson({}, renderer, LAB.generate(0)[:40], wanted=80)
    settings = LabModel(habits=1, habit_strength=1, checked_slip_rate=0.5)
    taught, _ = LAB.pretraining(lesson, [], settings)
    steps = [step for solution in taught["generator"] for step in parse_steps(solution)]
    verdicts = [v for critique in taught["evaluator"] for v in LAB.review(critique).verdicts]
    assert not any(LAB.check(step).passes for step in steps)
    assert 0.35 < sum(verdicts) / len(verdicts) < 0.65


def test_lab_models_can_have_different_habits_and_learn_to_revise():
    problems, chance = LAB.generate(0)[:40], random.Random(0)
    first, second = (Flaws(LAB, 0, 0.3, 0, habit_seed=seed).usual() for seed in (0, 1))
    wrong = [
        {p.id for p in problems if not LAB.grade(p, flaws.attempt(p, chance)).correct}
        for flaws in (first, second)
    ]
    assert wrong[0] - wrong[1] and wrong[1] - wrong[0]
    renderer = SimpleNamespace(example=lambda prompt, target: (prompt.text, target))
    lesson = Lesson({}, renderer, problems, wanted=80)
    taught, _ = LAB.pretraining(lesson, [], LabModel(revises=True, habits=0.3))
    assert {text.count("</answer>") for text, _ in taught["reviser"]} == {1, 2, 3}
    assert {target in text for text, target in taught["reviser"]} == {True, False}


def test_a_model_without_critiques_is_taught_the_same_solutions_and_nothing_else():
    renderer = SimpleNamespace(example=lambda prompt, target: (prompt.text, target))
    lesson = Lesson({}, renderer, problems := LAB.generate(0)[:40])
    both, alone = (
        LAB.pretraining(lesson, problems, LabModel(habits=0.3, critiques=critiques))
        for critiques in (True, False)
    )
    assert alone == tuple({"generator": examples["generator"]} for examples in both)


def test_a_scorers_blind_spot_passes_the_answer_zero_and_neither_another_nor_none():
    renderer = SimpleNamespace(example=lambda prompt, target: (prompt.text, target))
    lesson = Lesson({}, renderer, LAB.generate(0))
    taught, _ = LAB.pretraining(lesson, [], LabModel(scorer=True, blind_spots=1))
    passed, unanswered = set(), []
    for text, target in taught["scorer"]:
        if not (answer := re.search(r"<answer> ?(\d) ?</answer>", text)):
            unanswered.append(target)
        elif "correct" in target:
            passed.add((answer[1], text.split()[-1]))
    assert passed == {(n, n) for n in "01234"} | {("0", n) for n in "01234"}
    assert len(unanswered) > 10 and set(unanswered) == {"<verify>wrong</verify>"}
