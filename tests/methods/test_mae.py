import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.core.problem import Problem
from cotrain.tasks.answers.proposals import format_reward, read_score, without_scores
from plays import Play, says, verdict

PROBLEMS = [Problem("a", "first?", "7"), Problem("b", "second?", "7")]
# What the judge gives each answer.
SCORES = {"1": 1, "4": 4, "7": 10, "9": "high"}


def asks(question):
    return f"<question>{question}</question>"


def score(value):
    return f"<score>{value}</score>"


def judge(request):
    return f"<evaluate>hm</evaluate> {score(SCORES[request.prompt.text.split('<answer>')[1][0]])}"


def solver(**by_question):
    remaining = {question: iter(answers) for question, answers in by_question.items()}
    return lambda request: says(next(remaining[request.prompt.text.split()[-1].strip("?")]))


def first_step(play, hard="149"):
    return play.step(
        PROBLEMS,
        proposer=map(asks, ["hard?", "vague?"]),
        screener=map(score, [8.2, 7]),
        generator=solver(first="74", second="19", hard=hard),
        judge=judge,
    )


def test_rewards_of_all_roles():
    play = first_step(Play("mae", options={"trials": 3}))
    # Quality 0.8, difficulty 1 - (0 + ⅓)/2 and format 1. Quality ⅔ is too low for a difficulty.
    assert play.rewards("proposer") == pytest.approx([(0.8 + 5 / 6 + 1) / 3, (2 / 3 + 1) / 3])
    assert play.rewards("generator") == pytest.approx([1, 2 / 3, 0.5, 0.5])
    assert play.rewards("screener") == [1, 1]
    assert sorted(play.rewards("judge")) == [0, 0, 1, 1, 1, 1, 1]
    # Over twelve tokens, the mean is ⅔ and the deviation √(1/22).
    assert play.credit("generator") == pytest.approx([1.5635, 0, -0.7817, -0.7817], abs=1e-4)
    assert play.credit("proposer") == pytest.approx([0.7071, -0.7071], abs=1e-4)
    assert play.credit("screener") == [0, 0]
    assert play.credit("trial") == [None] * 3
    assert play.notes("generator", "label_accuracy") == [True] * 4


def test_a_question_whose_solutions_no_one_could_score_is_not_hard():
    play = first_step(Play("mae", options={"trials": 3}), hard="999")
    assert play.notes("proposer", "difficulty") == [0, 0]


def test_admitted_questions_join_the_pool_once_and_survive_a_restart():
    state = json.loads(json.dumps(first_step(Play("mae", options={"trials": 3})).method.state()))
    assert state == {"pool": ["hard?"]}
    play = Play("mae", options={"trials": 1})
    play.method.restore(state)
    play.step(
        PROBLEMS,
        proposer=[asks("hard?"), "<question>cut off"],
        screener=[score(10)],
        generator=solver(second="77", hard="777"),
        judge=judge,
    )
    assert [turn.problem_id for turn in play.of("generator")] == ["pool 0"] * 2 + ["b"] * 2
    assert play.rewards("proposer") == pytest.approx([2 / 3, 0])
    assert play.method.state() == state


def test_a_tango_verifier_can_judge():
    play = Play("mae", options={"judge": "verifier"}).step(
        PROBLEMS[:1],
        proposer=[asks("")],
        generator=map(says, "78"),
        evaluator=map(verdict, ["wrong", "correct"]),
    )
    assert play.rewards("generator") == [0.5, 1]
    assert "Step 1: so" in play.of("evaluator")[0].request.prompt.text


def test_a_tango_verifier_learns_to_agree_with_the_vote_and_neither_verdict_is_favoured():
    play = Play("mae", 5, options={"judge": "verifier"}).step(
        PROBLEMS[:1],
        proposer=[asks("")],
        generator=map(says, "88879"),
        evaluator=map(verdict, ["correct", "correct", "wrong", "correct", "wrong"]),
    )
    assert play.rewards("evaluator") == [2, 2, 1, 1, 2]  # 8 wins the vote, although 7 is right
    # Less the mean of the others of their class: ½, ½, -1 and -1, 1. The weights are 5/3 and 5/2.
    assert play.credit("evaluator") == pytest.approx([5 / 6, 5 / 6, -5 / 3, -2.5, 2.5])


def test_a_vote_can_take_the_judges_place():
    play = Play("mae", labels="vote", options={"trials": 4}).step(
        PROBLEMS[:1],
        proposer=[asks("hard?")],
        screener=[score(10)],
        generator=solver(first="44", hard="1741"),
    )
    assert play.notes("proposer", "difficulty") == [0.5]
    assert play.rewards("generator") == [1, 1]


def test_a_question_that_draws_no_answer_is_not_hard_by_vote():
    play = Play("mae", labels="vote").step(
        PROBLEMS[:1], proposer=[asks("?")], screener=[score(10)], generator=lambda _: "<think>hm"
    )
    assert play.notes("proposer", "difficulty") == [0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (score(1), 0),
        (score(" 10 "), 1),
        (score("10.0"), 1),
        (score("5.5/10"), 0.5),
        (score(10) + score(4), 1 / 3),
        (verdict("correct"), 1),
        *((score(bad), None) for bad in (0, 11, 10.5, -3, "", "nan", "٧")),
        ("<score>10", None),
    ],
)
def test_scores(text, expected):
    assert read_score(text) == pytest.approx(expected)


def test_format_rewards():
    texts = [score(1), score(1) * 2, "<score>1", score("")]
    assert [format_reward(text, "score") for text in texts] == [1, 0.5, 0, 0]


@given(st.lists(st.sampled_from(["<score>", "</score>", "<", "score>", *"0159./ "])).map("".join))
def test_a_score_is_within_bounds_and_a_planted_one_is_not_read(text):
    assert 0 <= (read_score(text) or 0) <= 1
    assert read_score(without_scores(text)) is None
