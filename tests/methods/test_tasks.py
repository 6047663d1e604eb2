import random
import re

import pytest

from cotrain.config.data import Arithmetic
from cotrain.core.problem import Problem
from cotrain.core.tags import parse_verdict
from cotrain.tasks.answers.math import MathTask
from cotrain.tasks.lab.arithmetic import ArithmeticTask, parse_steps

TASK = ArithmeticTask(Arithmetic(problems=500, steps=3, modulus=11, slip_rate=0.2))


def test_generated_answers_agree_with_plain_arithmetic():
    problems = TASK.generate(0)
    assert len({problem.question for problem in problems}) == 500
    for problem in problems:
        terms = re.findall(r"[+-]?\d+", re.sub(r"[a-z]:| ", "", problem.question))
        assert problem.answer == str(sum(map(int, terms)) % 11)
        assert parse_verdict(TASK.critique(problem, TASK.attempt(problem, 0, random.Random())))


def test_demonstrations_slip_at_the_set_rate():
    steps = [s for p in TASK.generate(0) for s in parse_steps(TASK.demonstration(p))]
    slips = [int(f"{s.sign}{s.right}") % 11 != (s.claim - s.left) % 11 for s in steps]
    assert sum(slips) / len(slips) == pytest.approx(0.2, abs=0.03)


def test_a_lab_critique_checks_every_step():
    response = "<think>a: 3 + 9 = 1 b: 1 - 4 = 7 c: 7 + 1 = 8</think> <answer>8</answer>"
    assert TASK.critique(Problem("p", "a: 3 + 9 b: - 4 c: + 1", "9"), response) == (
        "<evaluate>a: 3 + 9 = 1 is 1 ok b: 1 - 4 = 7 is 8 no c: 7 + 1 = 8 is 8 ok</evaluate> "
        "<verify>wrong</verify>"
    )


def test_a_math_critique_comes_from_the_worked_solution():
    problem = Problem("p", "?", "51", "76 - 25 = 51")
    assert MathTask().critique(problem, "<answer>510</answer>") == (
        "<evaluate>76 - 25 = 51\nExpected 51, got 510.</evaluate> <verify>wrong</verify>"
    )


def test_the_last_number_of_a_truncated_response_is_not_its_answer():
    problem = Problem("p", "?", "18")
    assert MathTask().grade(problem, "So she has 18").correct
    assert MathTask().grade(problem, "So she has 18", truncated=True).status == "no_answer"
