"""An evaluator whose verdicts say nothing is pushed towards neither of them."""

import itertools
import math

import pytest

from cotrain.core.schedule import Step
from cotrain.methods import METHODS
from cotrain.methods.selfplay import EvaluatorRewards
from cotrain.tasks.answers.math import MathTask
from scripted import turn


def push_to_accept(name, rights, accepts, **options):
    """Returns the mean slope in the log-odds of accepting, over every outcome of the verdicts.

    `rights` says for each problem which of its solutions are right.
    """
    places = [(problem, right) for problem, own in enumerate(rights) for right in own]
    count, mean = 1 if name == "selfplay-1to1" else 2, 0
    for verdicts in itertools.product([True, False], repeat=count * len(places)):
        method = METHODS[name](MathTask(), 2, METHODS[name].Options(**options))
        solutions = [turn(problem=problem) for problem, _ in places]
        critiques = []
        for number, verdict in enumerate(verdicts):
            solution, right = solutions[number // count], places[number // count][1]
            solution.notes["correct"] = right
            critiques.append(own := turn(problem=solution.problem_id))
            own.role, own.parent, own.notes = "evaluator", solution, {"correct": verdict == right}
            usual = EvaluatorRewards().score(own, right, verdict)
            own.rewards = {"outcome": verdict == right} if name == "tango" else usual
        advantages = method.credit(solutions + critiques, Step(1, ["evaluator"], {}, 0))
        chance = math.prod(accepts if verdict else 1 - accepts for verdict in verdicts)
        slopes = (
            advantages[c][0] * (v - accepts) for c, v in zip(critiques, verdicts, strict=True)
        )
        mean += chance * sum(slopes)
    return mean


@pytest.mark.parametrize("accepts", [0.2, 0.5])
@pytest.mark.parametrize("right", range(9))
def test_one_critique_a_solution(right, accepts):
    rights = [[n < right for n in range(8)]]
    assert push_to_accept("selfplay-1to1", rights, accepts) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("accepts", [0.2, 0.5])
@pytest.mark.parametrize("right", range(5))
@pytest.mark.parametrize(
    ("name", "options"), [("selfplay-1toN", {}), ("tango", {"class_weights": "equal"})]
)
def test_several_critiques_a_solution(name, options, right, accepts):
    rights = [[n < right] for n in range(4)]
    assert push_to_accept(name, rights, accepts, **options) == pytest.approx(0, abs=1e-9)


def test_without_the_balance_the_common_verdict_wins():
    rights = [[True], [False], [False], [False]]
    assert push_to_accept("selfplay-1toN", rights, 0.5, balance_classes=False) < -0.1
    assert push_to_accept("tango", rights, 0.5) < -0.1
