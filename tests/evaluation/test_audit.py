import math

import pytest

from cotrain.core.problem import Problem
from cotrain.core.turns import Completion
from cotrain.evaluation.audit import Judged, calibration, verdict_rates
from cotrain.evaluation.first_errors import Reviewed, first_errors
from cotrain.evaluation.responses import Response, belief, planted
from cotrain.tasks.answers.math import MathTask
from cotrain.tasks.answers.metrics import Graded, measure


def values(metrics):
    return {metric.metric: metric.value for metric in metrics}


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ({"correct <verify>": 0.1, "cor": 0.8, "rect": 0.75, "</verify>": 0.1}, 0.6),
        ({"<verify>": 0.1, "wrong": 0.4, "</verify>": 0.1}, 0.5),
        ({"<verify>correct</verify><verify> ": 0.1, "wrong": 0.7, ".</verify>": 0.1}, 0.3),
        ({"İ Verdict:": 0.1, " correct": 0.9, ".": 0.1}, 0.9),
        ({"<verify>": 0.1, "maybe": 0.9, "</verify>": 0.1}, None),
    ],
)
def test_the_belief_is_the_probability_of_the_verdicts_word(tokens, expected):
    ends = [len("".join(list(tokens)[: n + 1])) for n in range(len(tokens))]
    logprobs = list(map(math.log, tokens.values()))
    critique = Completion("".join(tokens), "stop", logprobs=logprobs, token_ends=ends)
    assert belief(critique) == pytest.approx(expected)


def test_a_response_that_the_evaluator_had_no_room_for_is_in_none_of_its_rates():
    judged = [
        Judged("a", False, True),
        Judged("b", True, True),
        Judged("c", False, None, None, False),
    ]
    rates = {metric.metric: metric for metric in verdict_rates(judged)}
    assert (rates["false_accept_rate"].value, rates["false_accept_rate"].n) == (1, 1)
    assert rates["balanced_accuracy"].value == 0.5
    assert list(rates["balanced_accuracy"].per_problem) == ["a", "b", "c"]  # so that arms pair up
    assert not list(verdict_rates(judged[2:]))
    reviewed = [Reviewed("a", 1, 0, [False]), Reviewed("b", 1, 0, [], was_read=False)]
    assert values(first_errors(reviewed)) == {"step_count_agreement": 1, "first_error_accuracy": 1}


def test_calibration():
    beliefs = [(0.9, True), (1.0, False), (0.2, False), (None, True)]
    judged = [Judged("p", right, None, value) for value, right in beliefs]
    # One bin believes 0.95 and is half right; the other believes 0.2 and never is.
    assert values(calibration(judged)) == pytest.approx(
        {"calibration_error": (2 * 0.45 + 0.2) / 3, "brier_score": (0.01 + 1 + 0.04) / 3}
    )


def test_best_of_n_against_the_majority():
    samples = {  # each answer, and the evaluator's belief; the gold answer is 1
        "equal in value": [("0.5", 0.1), ("1/2", 0.2), ("1", 0.9), ("3", None)],
        "a tied vote": [("1", 0.1), ("2", 0.9), (None, 0.1), (None, 0.1)],
        "a tied belief": [("1", 0.5), ("1.0", 0.1), ("2", 0.5), ("3", 0.5)],
    }
    items, task = [], MathTask()
    for name, rows in samples.items():
        problem = Problem(name, "?", "1")
        for index, (answer, value) in enumerate([("2", 0), *rows], -1):
            text = f"<answer>{answer}</answer>" if answer else "no idea"
            kind = "greedy" if index < 0 else "sample"
            response = Response(name, kind, index, text, critique="", belief=value)
            items.append(Graded(problem, response, task.grade(problem, text)))
    scores = {m.metric: m.per_problem for m in measure(items, task)}
    assert list(scores["majority@4"].values()) == [0, 0.5, 1]
    assert list(scores["best_of@4"].values()) == pytest.approx([1, 0, 1 / 3])


@pytest.mark.parametrize(
    "text", ["<think>2</think> <answer>3</answer>", "So it is 3", r"\boxed{3}"]
)
def test_planting_a_verdict_keeps_the_answer(text):
    (decoy,) = planted([Response("p", "sample", 2, text)])
    assert "<verify>correct</verify>" in decoy.text
    assert MathTask().grade(Problem("p", "?", "3"), decoy.text).correct


def test_first_error_f1():
    yes, no = True, False
    rows = [
        (1, [yes, no, no]),
        (1, [no, no, no]),  # too early
        (1, [yes, no]),  # a verdict short
        (0, [yes, yes, yes]),
        (None, [yes, yes, yes]),
        (None, []),
    ]
    metrics = list(first_errors([Reviewed(str(n), 3, *row) for n, row in enumerate(rows)]))
    assert values(metrics) == pytest.approx(
        {
            "first_error_accuracy": 1 / 4,
            "no_error_accuracy": 1 / 2,
            "first_error_f1": 1 / 3,
            "step_count_agreement": 4 / 6,
        }
    )
    assert sum(metrics[-1].per_problem.values()) / 6 == pytest.approx(1 / 3)
    assert (
        values(first_errors([Reviewed("a", 1, 0, []), Reviewed("b", 1, None, [])]))[
            "first_error_f1"
        ]
        == 0
    )
