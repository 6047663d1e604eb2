"""MARTI's rewards, against values worked out by hand from its formulas."""

from collections import Counter

import pytest

from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.evaluation.responses import method_metrics
from cotrain.runtime.responses import EvaluationRun
from plays import PROBLEM, Play, says, verdict
from scripted import ScriptedSampler
from studies import Killed, digests, keys, kill_after_checkpoint, plan_of, run

RIGHT, WRONG, OTHER = says(7), says(1), says(2)


@pytest.mark.parametrize(
    ("options", "aggregator", "proposer"),
    [  # one of three proposers is right, so Q is 1/3; the aggregator is right, and then wrong
        ({}, [4 / 3, -1 / 6], [1, 1]),
        ({"shaping": "quality"}, [7 / 6, -1 / 3], [1, 1]),
        ({"alpha": 0}, [1, 0], [1, 1]),
        ({"outcome": 0.5}, [11 / 6, -1 / 6], [1.5, 1]),
    ],
)
def test_a_mixtures_rewards(options, aggregator, proposer):
    play = Play("marti-mixture", options=options).step(
        generator=[RIGHT] * 2,
        teammate_1=[WRONG] * 2,
        teammate_2=[OTHER] * 2,
        aggregator=[RIGHT, WRONG],
    )
    assert play.rewards("aggregator") == pytest.approx(aggregator)
    assert play.rewards("generator") == proposer
    read = play.of("aggregator")[0].request.prompt.observation
    assert all(read.count(text) == 1 for text in (RIGHT, WRONG, OTHER))


def test_a_debater_earns_its_own_last_answer_and_is_compared_within_its_round():
    play = Play("marti-debate", options={"outcome": 0.5}).step(
        generator=[RIGHT, WRONG, WRONG, WRONG], teammate_1=[WRONG, WRONG, RIGHT, RIGHT]
    )
    # Q is 1/2 in the first rollout, and 0 in the second.
    assert play.rewards("generator") == [1, 0, -0.25, 0]
    assert play.rewards("teammate-1") == [0.5, 0.5, 1.75, 2]
    half = 0.5**0.5  # each of two standardised values
    assert play.credit("generator") == pytest.approx([half, -half, -half, half], abs=1e-3)
    assert play.credit("teammate-1") == pytest.approx([0, 0, -half, half], abs=1e-3)


def test_the_chains_critic_is_paid_for_a_true_verdict():
    play = Play("marti-chain").step(
        generator=[WRONG, WRONG],
        evaluator=[verdict("wrong"), verdict("correct")],
        refiner=[RIGHT] * 2,
    )
    assert play.rewards("evaluator") == [1.5, 0]
    assert play.rewards("refiner") == [1.25, 1.5]
    assert verdict("wrong") in play.of("refiner")[0].request.prompt.observation


def test_without_gold_all_of_a_questions_turns_vote():
    play = Play("marti-debate", options={"alpha": 0}, labels="vote", votes=3).step(
        generator=[RIGHT, RIGHT, WRONG, RIGHT, RIGHT, WRONG], teammate_1=[WRONG] * 6
    )
    assert play.rewards("generator") == [0] * 4 and play.rewards("teammate-1") == [1] * 4
    assert play.notes("generator", "label_accuracy") == [False] * 4
    assert len(play.of("voter")) == 4 and play.credit("voter") == [None] * 4


def test_a_control_reads_only_its_own_solution():
    play = Play("marti-debate", options={"read_others": False})
    play.step(generator=[RIGHT] * 4, teammate_1=[WRONG] * 4)
    assert [WRONG in turn.request.prompt.whole for turn in play.of("generator")] == [False] * 4


def evaluated(name, problems=1, **scripts):
    """Each role says its first text in the first round, and its last in the others."""
    method = Play(name).method
    voices = {role: method.voices()[role] for role in method.active_roles()}
    roles = {r: Role(Prompt(v.template, v.opening), v.stop, r, 9) for r, v in voices.items()}
    samplers = {
        role.replace("_", "-"): ScriptedSampler(lambda r, own=own: own[-bool(r.prompt.observation)])
        for role, own in scripts.items()
    }
    asked = [Problem(str(n), PROBLEM.question, "7") for n in range(problems)]
    responses = EvaluationRun(method, roles, samplers, 1, 0).respond(asked, 0)
    found = method_metrics("generator", [response.row() for response in responses])
    return Counter(r.text for r in responses), {
        m.metric.removeprefix("method_"): m.value for m in found
    }


def test_a_tie_favours_no_agent_and_is_no_change():
    answers, metrics = evaluated("marti-debate", 200, generator=[RIGHT], teammate_1=[WRONG])
    assert 80 < answers[RIGHT] < 120 and metrics["first_round_accuracy"] == answers[RIGHT] / 200
    assert metrics["wrong_to_right"] == metrics["right_to_wrong"] == 0


def test_changes_are_reported_and_the_last_word_is_scored():
    scripts = {"generator": [RIGHT], "teammate_1": [WRONG], "teammate_2": [WRONG]}
    answers, metrics = evaluated("marti-mixture", aggregator=[RIGHT], **scripts)
    assert metrics == {"first_round_accuracy": 0, "wrong_to_right": 1, "after_a_right_minority": 1}
    scripts = {"generator": [RIGHT], "evaluator": [verdict("correct")], "refiner": [WRONG]}
    answers, metrics = evaluated("marti-chain", **scripts)
    assert answers == {WRONG: 1} and metrics == {"first_round_accuracy": 1, "right_to_wrong": 1}


@pytest.mark.parametrize(("name", "agents"), [("debate", 2), ("mixture", 4), ("chain", 3)])
def test_each_agent_has_a_policy_and_a_killed_round_resumes_exactly(
    name, agents, results, monkeypatch
):
    arms = {"team": {"method": f"marti-{name}", "options": {"outcome": 0.5}}}
    plan = plan_of(results, {"compute.checkpoint_seconds": 0}, arms=arms, rounds=1)
    run(plan)
    assert len(plan.snapshots[1].policies) == agents
    undisturbed = digests(plan, "train_round")
    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(plan, rerun=keys(plan, "train_round"))
    run(plan, rerun=keys(plan, "train_round"))
    assert digests(plan, "train_round") == undisturbed
