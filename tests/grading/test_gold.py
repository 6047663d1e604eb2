import pytest

from cotrain.errors import UserError
from cotrain.grading import check_gold, gold_answer, grade


@pytest.mark.parametrize("gold", ["007", "1,000", "1/2", "NA", "1.50", r"\text{(C)}", "1,-2"])
def test_a_bare_answer_is_kept_as_written(gold):
    assert gold_answer(f" {gold}\n") == gold


@pytest.mark.parametrize(
    ("solution", "answer"),
    [
        ("500 * 2 = <<500*2=1000>>1,000\n#### 1,000", "1,000"),
        ("She is fastest. #### Evelyn\n", "Evelyn"),
        (r"So it is $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        (r"We get \boxed{3}, and doubling gives \boxed{6}.", "6"),
        (r"The roots are $\boxed{1}$ and $\boxed{-2}$.", "1, -2"),
        ("#### Solution\nIt is \\boxed{6}.", "6"),
    ],
)
def test_a_worked_solution_gives_its_answer(solution, answer):
    assert gold_answer(solution) == answer
    assert grade(f"<answer>{answer}</answer>", solution).correct


@pytest.mark.parametrize(
    "gold", ["0", "-1,000.5", "Evelyn", "yes", "B", "NA", "Apollo 11", "3:30", "4/2", r"2\pi"]
)
def test_gradable_golds(gold):
    check_gold(gold)
    assert grade(rf"\boxed{{{gold}}}", gold).correct


@pytest.mark.parametrize(
    "gold",
    [
        "",
        "?",
        "Work\n####",
        r"\boxed{}",
        r"\frac{1}{",
        r"\frac{1}",
        "2 +",
        "1/0",
        "She has 9 eggs.\nShe makes 18.",
        "She has 9 eggs, so she makes 18.",
    ],
)
def test_ungradable_golds(gold):
    with pytest.raises(UserError, match="cannot grade against"):
        check_gold(gold)
