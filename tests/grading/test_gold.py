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
    "gold",
    [
        *["0", "-1,000.5", "Evelyn", "yes", "B", "NA", "Apollo 11", "3:30", "4/2", r"2\pi"],
        *["?", "$", "2 +", "1/0", r"\frac{1}", "] >", "H2SO4", "3 May 1791", "1.2.3", "東京"],
        *["She has 9 eggs, so she makes 18.", "The answer is 18", "1 2\n3 4", "2 + 2 = 4"],
    ],
)
def test_any_gold_is_accepted_and_matches_only_itself(gold):
    check_gold(gold)
    assert grade(rf"\boxed{{{gold}}}", gold).correct
    assert grade(r"\boxed{9}", gold).status == "wrong"


@pytest.mark.parametrize(
    ("gold", "reason"),
    [
        ("", "empty"),
        ("Work\n####", "empty"),
        (r"\boxed{}", "empty"),
        (r"\frac{1}{", "braces"),
        ("She has 9 eggs.\nShe makes 18.", "bare answer"),
    ],
)
def test_a_cell_without_an_answer_is_refused(gold, reason):
    with pytest.raises(UserError, match=f"(?s)cannot grade against.*{reason}"):
        check_gold(gold)
