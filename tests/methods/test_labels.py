"""Votes and judges in place of gold answers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.core.problem import Problem
from cotrain.core.votes import answer_clusters
from plays import Play, says, verdict
from talks import Talk, answer

HALF = 0.5**0.5  # the standard score of the better of two


def test_ttrl_rewards_the_majority_even_where_it_is_wrong():
    play = Play("ttrl", 4).step(generator=map(says, ["7", "1/2", "0.5", "9"]))
    assert play.rewards("generator") == [0, 1, 1, 0]
    assert play.credit("generator") == pytest.approx([-0.866, 0.866, 0.866, -0.866], abs=1e-3)
    assert play.notes("generator", "labelled_right") == [False, True, True, False]
    assert play.notes("generator", "correct") == [True, False, False, False]
    assert play.notes("generator", "label_accuracy") == [False, False, False, True]
    assert play.notes("generator", "label_precision") == [None, False, False, None]


def test_further_voters_decide_the_label_and_are_not_trained_on():
    play = Play("ttrl", 2, votes=5).step(generator=map(says, "87778"))
    assert play.rewards("generator") == [0, 1]
    assert play.credit("voter") == [None] * 3


@pytest.mark.parametrize(
    ("texts", "rewards"),
    [
        (["<think>no", "<think>no", says(8)], [0, 0, 1]),
        (["<think>no"] * 3, [0, 0, 0]),
        ([says(9), says(8), says(7)], [1, 0, 0]),
    ],
)
def test_only_answers_vote_and_a_tie_goes_to_the_first(texts, rewards):
    assert Play("ttrl", 3).step(generator=texts).rewards("generator") == rewards


def test_choices_are_voted_on_by_letter():
    problem = Problem("p", "?", "A", choices=("Oslo", "Rome"))
    play = Play("ttrl", 3).step([problem], generator=map(says, ["A", "(b)", "Rome"]))
    assert play.rewards("generator") == [0, 1, 1]


def test_without_gold_nothing_is_called_correct():
    play = Play("ttrl").step([Problem("p", "?")], generator=map(says, "77"))
    assert play.notes("generator", "correct") == [None, None]
    assert play.notes("generator", "labelled_right") == [True, True]


def test_a_judge_labels_greedily_and_cannot_pass_a_solution_without_an_answer():
    play = Play("grpo", 4, labels="judge", options={"rewards": {"right": 1, "block": 0}}).step(
        generator=[says(8), says(7), says(7), "<think>hm"],
        judge=map(verdict, ["correct", "wrong", "perhaps", "correct"]),
    )
    assert play.rewards("generator") == [1, 0, 0, 0]
    assert play.credit("judge") == [None] * 4
    assert {turn.request.temperature for turn in play.of("judge")} == {0}


def test_tangos_verifier_learns_from_a_vote_among_further_solutions():
    options = {"verifications": 2, "format_weight": 0, "balance_classes": False}
    play = Play("tango", 3, labels="vote", options=options).step(
        learning=["evaluator"],
        generator=map(says, "788"),
        evaluator=map(verdict, ["correct", "wrong"]),
    )
    assert play.credit("evaluator") == pytest.approx([-HALF, HALF], abs=1e-5)
    assert len(play.of("voter")) == 2


def test_dialogues_vote_on_the_reasoners_answers():
    talk = Talk("search-r1", samples=3, problem=Problem("p", "?"))
    talk.method.labels, talk.method.votes = "vote", 4
    talk.play(reasoner=map(answer, ["Rome", "the Oslo", "Bern", "oslo"]))
    assert [turn.reward for turn in talk.of("reasoner")] == [0, 1, 0]
    assert set(talk.credit()) == set(talk.of("reasoner"))


@given(st.lists(st.integers(0, 4)))
def test_parties_hold_every_vote_once_with_the_largest_first(votes):
    found = answer_clusters(votes, int.__eq__)
    order = sorted(set(votes), key=lambda vote: (-votes.count(vote), votes.index(vote)))
    assert found == [[vote] * votes.count(vote) for vote in order]
