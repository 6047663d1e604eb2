"""Every GSM8K and MATH-500 solution, read from the folder that COTRAIN_DATA names."""

import json
import os
import re
from pathlib import Path

import pytest

from cotrain.grading import check_gold, gold_answer, grade


def rows(name):
    folder = os.environ.get("COTRAIN_DATA")
    if not folder or not (path := Path(folder) / name).is_file():
        pytest.skip(f"needs {name} in the folder named by COTRAIN_DATA")
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


@pytest.fixture(params=[pytest.param("train", marks=pytest.mark.slow), "test"])
def gsm8k(request):
    return [(row["question"], row["answer"]) for row in rows(f"gsm8k/{request.param}.jsonl")]


@pytest.fixture
def math500():
    return rows("math500/test.jsonl")


def test_gsm8k_solutions_match_only_their_own_answer(gsm8k):
    for index, (question, solution) in enumerate(gsm8k):
        check_gold(solution)
        assert grade(solution, solution, question=question).correct, solution
        value = int(gold_answer(solution).replace(",", ""))
        miss = [value + 1, value * 10 or 10, -value or -1, f"{value}.01"][index % 4]
        assert grade(solution, str(miss)).status == "wrong", solution
        assert grade(f"{solution} or {miss}", solution).status == "wrong", solution


def test_most_gsm8k_solutions_are_read_without_their_marker():
    solutions = [row["answer"] for row in rows("gsm8k/test.jsonl")]
    right = sum(grade(text.rpartition("####")[0], text).correct for text in solutions)
    assert right / len(solutions) > 0.9


def test_math500_solutions_match_their_own_answer(math500):
    for row in math500:
        check_gold(row["answer"])
        assert grade(row["solution"], row["answer"], question=row["problem"]).correct, row
        assert grade(row["solution"], row["solution"]).correct, row
        assert grade(f"<answer>{row['answer']}</answer>", row["solution"]).correct, row


def test_math500_near_misses_and_hedges_are_wrong(math500):
    for row in math500:
        gold = row["answer"]
        miss = re.sub(r"\d", lambda digit: str(int(digit[0]) % 9 + 1), gold, count=1)
        miss = miss if miss != gold else f"2{gold}"
        assert grade(rf"\boxed{{{miss}}}", gold).status == "wrong", (miss, gold)
        assert grade(rf"\boxed{{{miss}}} or \boxed{{{gold}}}", gold).status == "wrong", gold
