"""Reading comprehension's answers and scores."""

import pytest

from cotrain.core.problem import Problem
from cotrain.evaluation.responses import Response
from cotrain.tasks.answers.metrics import Graded, measure
from cotrain.tasks.answers.reading import ReadingTask

TASK = ReadingTask()
PROBLEM = Problem("p", "?", "the River Orla", aliases=("Orla",))


@pytest.mark.parametrize(
    ("response", "truncated", "status"),
    [
        ("<answer>river orla.</answer>", False, "right"),
        ("<answer>An Orla</answer>", False, "right"),
        ("<answer>Orla or Nile</answer>", False, "wrong"),
        ("<answer> </answer>", False, "no_answer"),
        ("<answer>Orla", False, "right"),
        ("<answer>Orla", True, "no_answer"),
        ("<think>Orla", False, "no_answer"),
        ("<think>Nile?</think>\n\nThe answer is Orla.", False, "right"),
        ("Answer: Orla\n", False, "right"),
        ("Orla\nNile", False, "wrong"),
    ],
)
def test_grades(response, truncated, status):
    assert TASK.grade(PROBLEM, response, truncated).status == status


def test_an_answer_without_words_matches_only_itself():
    grade = Problem("p", "Which grade?", "A")
    assert [TASK.grade(grade, text).status for text in ("a", "?", "the")] == [
        "right",
        "wrong",
        "wrong",
    ]


def test_exact_match_and_f1_reach_the_metrics():
    texts = [("greedy", "cold river Orla"), ("sample", "Orla"), ("sample", "a river bank")]
    graded = [
        Graded(PROBLEM, Response("p", kind, 0, text), TASK.grade(PROBLEM, text))
        for kind, text in texts
    ]
    values = {metric.metric: metric.value for metric in measure(graded, TASK)}
    # Greedy: precision 2/3 and recall 1. The samples: 1, and precision and recall of 1/2.
    expected = {"accuracy": 0, "em": 0, "f1": 0.8, "sampled_em": 0.5, "sampled_f1": 0.75}
    assert {name: values[name] for name in expected} == pytest.approx(expected)
