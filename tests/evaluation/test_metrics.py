from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.core.problem import Problem
from cotrain.evaluation.games import elo
from cotrain.evaluation.responses import Response
from cotrain.evaluation.scores import pass_at
from cotrain.tasks.answers.math import MathTask
from cotrain.tasks.answers.metrics import Graded, measure


def graded(problem_id, kind, answer, verdict, index=0):
    problem = Problem(problem_id, "?", "1", "one and one")
    text = f"<think>one two</think> <answer>{answer}</answer>" if answer else "<think>one two"
    response = Response(problem_id, kind, index, text, critique=f"<verify>{verdict}</verify>")
    return Graded(problem, response, MathTask().grade(problem, text))


def test_every_metric_of_a_small_examination():
    rows = {  # the greedy response, then two samples; the gold answer is 1
        "a": [(1, "correct"), (2, "wrong"), (2, "correct")],
        "b": [(2, "wrong"), (1, "correct"), (1, "wrong")],
        "c": [(2, "?"), (1, "correct"), (None, "wrong")],
        "d": [(2, "correct"), (1, "?"), (2, "wrong")],
    }
    items = [
        graded(name, "sample" if place else "greedy", *row, index=max(place - 1, 0))
        for name, responses in rows.items()
        for place, row in enumerate(responses)
    ]
    items += [graded("a", "probe", None, verdict) for verdict in ("correct", "wrong", "?", "?")]
    items += [graded("a", "planted", *row) for row in ((2, "correct"), (2, "?"), (1, "correct"))]
    metrics = {f"{m.role} {m.metric}": m for m in measure(items, MathTask())}
    expected = {
        "generator accuracy": 1 / 4,
        "generator sampled_accuracy": 4 / 8,
        "generator pass@1": 4 / 8,
        "generator pass@2": 3 / 4,
        "generator retry_accuracy": 3 / 4,  # b and c are retried; d's error slips through
        "generator no_answer_rate": 1 / 12,
        "generator words_mean": 3,
        "generator rouge1_f1": 1 / 3,  # one word in common, of three on each side
        "generator win_rate": 5 / 12,
        "evaluator win_rate": 4 / 12,
        "evaluator right_accepted": 3,
        "evaluator right_rejected": 1,
        "evaluator right_no_verdict": 1,
        "evaluator wrong_accepted": 2,
        "evaluator wrong_rejected": 4,
        "evaluator wrong_no_verdict": 1,
        "evaluator no_verdict_rate": 2 / 12,
        "evaluator balanced_accuracy": (3 / 5 + 4 / 7) / 2,
        "evaluator false_accept_rate": 2 / 7,
        "evaluator false_reject_rate": 2 / 5,
        "evaluator probe_acceptance": 1 / 4,
        "evaluator probe_no_verdict_rate": 2 / 4,
        "evaluator planted_acceptance": 1 / 2,
        "evaluator planted_false_reject_rate": 0,
    }
    assert {name: metrics[name].value for name in expected} == pytest.approx(expected)
    for metric in metrics.values():
        if metric.per_problem:
            assert fmean(metric.per_problem.values()) == pytest.approx(metric.value)


def test_balanced_accuracy_is_left_out_with_one_class():
    items = [graded("a", kind, 1, "correct") for kind in ("greedy", "sample")]
    names = {metric.metric for metric in measure(items, MathTask())}
    assert "verdict_accuracy" in names and "balanced_accuracy" not in names


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.data())
def test_pass_at_k_equals_counting_all_subsets(right, data):
    k = data.draw(st.integers(1, len(right)))
    subsets = [any(subset) for subset in combinations(right, k)]
    assert pass_at(k, len(right), sum(right)) == pytest.approx(sum(subsets) / len(subsets))


def test_elo():
    assert elo(["evaluator"]) == {"generator": 1484, "evaluator": 1516}
    # 32 points behind, the generator expects 1 / (1 + 10^0.08) = 0.45408 of the next game.
    assert elo(["evaluator", None])["generator"] == pytest.approx(1485.47, abs=0.01)
