"""PRIME, Cooper and SPIN. The expected values were worked out from the papers' formulas."""

import math

import pytest

from cotrain.core.problem import Problem
from plays import PROBLEM, Play, says

LN3 = math.log(3)  # its sigmoid is ¾


def test_prime_adds_leave_one_out_returns_of_outcomes_and_tokens_and_whitens_them():
    rewards = {"7": [2, -1, 3], "8": [0, -3, 0]}
    play = Play("prime", options={"beta": 0.25}).step(
        generator=map(says, "78"), ratios=lambda turn: rewards[turn.text[-10]]
    )
    # The largest return is 4, and the means are 4/3 and -1. Less the other's mean, the rewards are
    # 3, 0, 4 and -4/3, -13/3, -4/3, and to go, over 4: 7/4, 1, 1 and -7/4, -17/12, -1/3.
    # With outcomes of ±1: 11/4, 2, 2, -11/4, -29/12, -4/3, of mean 1/24 and deviation 2.47923.
    right, wrong = (play.advantages[turn] for turn in play.of("generator"))
    assert right == pytest.approx([1.09241, 0.78989, 0.78989], abs=1e-4)
    assert wrong == pytest.approx([-1.12602, -0.99157, -0.55461], abs=1e-4)
    # The logits are 1 and -0.75, so the slopes of the cross-entropy are β(p - label).
    assert play.credit("scorer") == pytest.approx([0.25 * 0.268941, -0.25 * 0.320821], abs=1e-6)
    assert play.notes("scorer", "logistic_loss")[0] == pytest.approx(
        (0.313262 + 0.386871) / 2, 1e-5
    )


@pytest.mark.parametrize(
    ("answers", "kept"), [("77777", 0), ("77778", 5), ("78888", 5), ("88888", 0)]
)
def test_prime_keeps_problems_of_middling_accuracy(answers, kept):
    play = Play("prime", 5).step(generator=map(says, answers), ratios=lambda turn: [0, 0, 0])
    assert len(play.of("scorer")) == kept
    assert len(play.advantages) == 2 * kept


def odds(by_answer):
    """The log-odds are a solution's log-probability of "correct" less that of "wrong"."""

    def ratios(turn):
        return [-5 + by_answer[turn.parent.text[-10]] * turn.text.endswith("correct")]

    return ratios


def test_cooper_rewards_by_its_scorer_which_learns_from_a_corrupted_solution():
    play = Play("cooper").step(
        generator=map(says, "87"), corrupter=[says(9)], ratios=odds({"8": LN3, "7": 0, "9": -LN3})
    )
    assert play.rewards("generator") == pytest.approx([0.75, 0.5])
    assert play.credit("generator") == pytest.approx([0.7067, -0.7067], abs=1e-4)
    assert says(7) in play.of("corrupter")[0].request.prompt.text
    assert all("Reference answer: 7" in turn.request.prompt.text for turn in play.of("scorer"))
    # The margin is ln 3, so the slope is ¼, and the learner will divide by the pair's four turns.
    pulls = {(t.parent.text[-10], t.text[8:]): play.advantages.get(t) for t in play.of("scorer")}
    assert pulls == {
        ("7", "correct"): [pytest.approx(1)],
        ("7", "wrong"): [pytest.approx(-1)],
        ("9", "correct"): [pytest.approx(-1)],
        ("9", "wrong"): [pytest.approx(1)],
        ("8", "correct"): None,
        ("8", "wrong"): None,
    }


@pytest.mark.parametrize(("answers", "corrupted"), [("88", []), ("78", [says("7.0")] * 3)])
def test_cooper_masks_a_pair_without_a_positive_or_a_confirmed_negative(answers, corrupted):
    play = Play("cooper").step(
        generator=map(says, answers), corrupter=corrupted, ratios=lambda t: [0]
    )
    assert set(play.advantages) == set(play.of("generator"))


def test_coopers_corrupter_tries_again_and_a_copy_without_an_answer_is_a_negative():
    play = Play("cooper").step(
        learning=["scorer"],
        generator=map(says, "77"),
        corrupter=[says(7), says(7), "<think>no"],
        ratios=lambda turn: [0],
    )
    assert [turn.parent.text for turn in play.of("scorer")] == [says(7)] * 2 + ["<think>no"] * 2
    assert play.credit("scorer") == [2, -2, -2, 2]


def test_coopers_scorer_learns_against_the_empty_response_that_fools_it_most():
    log_odds = {says(7): 0, says(8): -1, "<think>": LN3}

    def ratios(turn):
        return [log_odds[turn.parent.text] * turn.text.endswith("correct")]

    play = Play("cooper", 3, options={"negatives": "sampled"})
    play.step(learning=["scorer"], generator=log_odds, ratios=ratios)
    # The margin is -ln 3, so the slope is ¾, and the learner will divide by six turns.
    assert play.credit("scorer") == pytest.approx([4.5, -4.5, 0, 0, -4.5, 4.5])


def test_in_coopers_warm_up_only_one_right_solution_is_scored_against_the_votes_answer():
    play = Play("cooper", 3, labels="vote", options={"negatives": "sampled"})
    play.step(learning=["scorer"], generator=map(says, "788"), ratios=lambda turn: [0])
    assert [turn.parent.text for turn in play.of("scorer")] == [says(8)] * 2 + [says(7)] * 2
    assert "Reference answer: 8" in play.of("scorer")[0].request.prompt.text
    assert play.credit("scorer") == [2, -2, -2, 2]
    assert play.credit("generator") == [None] * 3


def test_spin_prefers_the_worked_solution_to_each_of_the_opponents():
    def ratios(turn):
        total = {says(7): 1, says(8): 1 - 2 * LN3}.get(turn.text, 1)
        return [total] + [0] * (len(turn.completion.token_ids) - 1)

    play = Play("spin", options={"beta": 0.5, "responses": 2})
    play.step(opponent=map(says, "78"), ratios=ratios)
    assert play.of("generator")[0].text == "<think>3 + 4 = 7</think> <answer>7</answer>"
    # The margins are 0 and ln 3, with slopes β/2 and β/4. There are two pairs, and three turns.
    assert play.credit("generator") == pytest.approx([0.5625, -0.375, -0.1875])
    assert play.credit("opponent") == [None, None]
    loss = play.notes("generator", "logistic_loss")[0]
    assert loss == pytest.approx((math.log(2) + math.log(4 / 3)) / 2)


def test_spin_counts_a_problem_without_a_worked_solution():
    problems = [Problem("q", "?", "7"), PROBLEM]
    play = Play("spin").step(problems, opponent=map(says, "88"), ratios=lambda turn: [0])
    assert play.notes("opponent", "without_pair") == [True, False]
    assert {turn.problem_id for turn in play.advantages} == {"p"}


def test_without_gold_spin_prefers_the_majority():
    play = Play("spin", 3, labels="vote").step(opponent=map(says, "788"), ratios=lambda turn: [0])
    assert [turn.text for turn in play.of("generator")] == [says(8), says(7)]
    assert play.credit("generator") == pytest.approx([0.1, -0.1])
