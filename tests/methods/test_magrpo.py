import pytest

from cotrain.config.data import Arithmetic
from cotrain.core.problem import Problem
from cotrain.core.turns import Completion
from cotrain.errors import UserError
from cotrain.tasks.lab.halves import HalvesTask
from plays import Play, says


def test_returns_are_discounted_over_the_tree_and_compared_among_siblings():
    play = Play("magrpo").step(
        generator=map(says, "77" "77" "78"), teammate_1=map(says, "78" "77" "78")
    )  # fmt: skip
    # The first joint action is right, and so are both that follow it: 1 + 0.9 · 1. In the second
    # the agents disagree, and one of those that follow is right: 0 + 0.9 · ½.
    for role in ("generator", "teammate-1"):
        assert play.rewards(role) == pytest.approx([1.9, 0.45, 1, 1, 1, 0])
        assert play.credit(role) == pytest.approx([0.725, -0.725, 0, 0, 0.5, -0.5])


def test_an_agent_hears_its_own_attempt_and_the_teams_result():
    play = Play("magrpo").step(generator=map(says, "777777"), teammate_1=map(says, "787777"))
    heard = [turn.request.prompt.observation for turn in play.of("teammate-1")]
    assert heard[:2] == ["", ""]
    assert says(7) in heard[2] and "was right" in heard[2]
    assert says(8) in heard[4] and "was wrong" in heard[4]


def test_a_team_of_three_goes_by_its_majority():
    play = Play("magrpo", 3, options={"agents": 3, "turns": 1}).step(
        generator=map(says, "877"), teammate_1=map(says, "788"), teammate_2=map(says, "789")
    )
    assert play.rewards("teammate-2") == [1, 0, 0]


def test_an_agent_cannot_leave_the_answer_to_its_teammate():
    play = Play("magrpo", options={"turns": 1}).step(
        generator=["no idea", says(7)], teammate_1=map(says, "77")
    )
    assert play.rewards("generator") == [0, 1]


def test_joint_responses_are_what_votes():
    play = Play("magrpo", labels="vote", votes=4, options={"turns": 1}).step(
        generator=map(says, "7888"), teammate_1=map(says, "7887")
    )
    assert play.credit("generator") == [-0.5, 0.5]
    assert play.notes("teammate-1", "correct") == [True, False]
    assert play.credit("voter") == [None] * 4


HALVES = HalvesTask(Arithmetic(problems=300, steps=4, modulus=5))
CHAIN = Problem("p", "a: 3 + 1 b: - 2 c: + 2 d: - 4", "0")


def test_agents_see_half_a_chain_each_and_their_results_are_added():
    play = Play("magrpo", 4, HALVES, {"turns": 1}).step(
        [CHAIN], generator=map(says, "2212"), teammate_1=[*map(says, "344"), "no idea"]
    )
    prompts = [play.of(role)[0].request.prompt.text for role in ("generator", "teammate-1")]
    assert prompts == ["a: 3 + 1 b: - 2 ", "c: 0 + 2 d: - 4 "]
    assert play.rewards("generator") == [1, 0, 1, 0]  # 2 + 3 and 1 + 4 are 0 modulo 5


def test_the_halves_of_every_chain_add_up_to_its_answer():
    for problem in HALVES.generate(0):
        halves = (Problem("", HALVES.team_question(problem, place)) for place in (0, 1))
        said = [Completion(HALVES.solution(h, lambda step: step.claim), "stop") for h in halves]
        assert HALVES.grade(problem, HALVES.combine(problem, said).text).correct


def test_halves_are_refused_for_three_agents():
    with pytest.raises(UserError, match="divided among 2"):
        Play("magrpo", task=HALVES, options={"agents": 3}).method.check_run(1, 1, False)
