import random

import pytest

from cotrain.core.problem import Problem
from cotrain.data.splits import make_splits
from cotrain.errors import UserError

KINDS = pytest.mark.parametrize(
    ("cells", "answers", "qa"),
    [({}, "1234", False), ({}, "wxyz", True), ({"choices": list("wxyz")}, range(4), False)],
)


def split(problems):
    return make_splits({"train": problems}, validation_size=3, test_size=4, seed=0)


@KINDS
def test_answers_decide_neither_ids_nor_splits(read_rows, cells, answers, qa):
    def prepared(extras, need_answers=False):
        rows = [{"id": n % 7, "question": f"q{n}"} | cells | more for n, more in enumerate(extras)]
        splits, report = split(
            read_rows(rows, layout="qa" if qa else "problems", need_answers=need_answers)
        )
        return splits, {name: [p.without_gold() for p in splits[name]] for name in splits}, report

    given = [{"answer": answer} for answer in list(answers) * 5]
    whole, shown, _ = prepared(given, need_answers=True)
    assert prepared(given)[0] == whole
    assert prepared(random.Random(0).sample(given, 20))[1] == shown
    _, partly, report = prepared([*given[:15], *[{"answer": ""}] * 5])
    assert (partly, report["without_gold"]) == (shown, 5)
    _, bare, report = prepared([{}] * 20)
    assert (bare, report["without_gold"], report["train_without_gold"]) == (shown, 20, 13)


@pytest.mark.parametrize(("answer", "qa"), [("#REF!", False), ("#REF!", True), ("3,5", False)])
def test_answers_that_are_given_are_checked(read_rows, answer, qa):
    content = f"question;answer\na;\nb;{answer}\n"
    with pytest.raises(UserError, match="line 3: the answer"):
        read_rows(content, layout="qa" if qa else "problems", need_answers=False)
    assert (
        read_rows(
            content, layout="qa" if qa else "problems", need_answers=False, check_answers=False
        )[1].answer
        == answer
    )


def test_one_column_of_questions(read_rows):
    content = "Question\nAdd 1, 2 and 3.\nHalve 8; then stop.\n"
    assert [(p.question, p.answer) for p in read_rows(content, need_answers=False)] == [
        ("Add 1, 2 and 3.", None),
        ("Halve 8; then stop.", None),
    ]
    with pytest.raises(UserError, match=r"no answer column.*`train\.labels: vote` or `judge`"):
        read_rows(content)


def test_without_gold_keeps_only_what_a_solver_is_shown():
    full = Problem("1", "q", "a", "s", ("b",), "nq", ("2",), ("t",), ("x", "y"), ("z",), "u", "f")
    assert full.without_gold() == Problem(
        "1", "q", subset="nq", choices=("x", "y"), entry_point="f"
    )
    assert not full.without_gold().has_gold
    assert Problem("1", "q", "0").has_gold and Problem("1", "q", tests=("assert 1",)).has_gold
