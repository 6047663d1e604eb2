import pytest

from cotrain.core.problem import Problem
from cotrain.errors import UserError
from cotrain.evaluation.parts import parts_of, within_limits
from cotrain.tasks.agents.metrics import measure
from cotrain.tasks.agents.task import AgentTask

TYPE_OF = AgentTask().task_type_of
PROBLEMS = [
    Problem(name, "", subset="unseen" if name.startswith("melt") else "seen")
    for name in ("boil/0", "melt/0", "boil/1", "mix/0", "boil/2", "melt/1")
]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("find-plant/12", ["seen", "seen/find-plant"]),
        ("wash-heat/egg/bag/bin", ["seen", "seen/wash-heat"]),
        ("valid_seen/look_at_obj_in_light-CD-None-Lamp-3/a", ["seen", "seen/look_at_obj_in_light"]),
        ("corridor 1", ["seen"]),
    ],
)
def test_a_variations_name_gives_its_task_type(name, parts):
    assert parts_of(Problem(name, "", subset="seen"), TYPE_OF) == parts


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({"*/*": 1}, "boil/0 melt/0 mix/0"),
        ({"seen": 0}, "melt/0 melt/1"),
        ({"*/*": 0, "boil": 2}, "boil/0 boil/1"),
        ({"seen": 2, "boil": 1, "unseen/melt": 1}, "boil/0 melt/0 mix/0"),
    ],
)
def test_each_type_and_split_can_have_its_own_limit(limits, kept):
    found = within_limits(PROBLEMS, TYPE_OF, list(limits.items()))
    assert [problem.id for problem in found] == kept.split()


@pytest.mark.parametrize(
    ("limit", "message"),
    [(("unsen", 1), "no part is named 'unsen'; did you mean 'unseen'"), (("*", 0), "no test")],
)
def test_a_limit_that_names_nothing_or_leaves_nothing_is_refused(limit, message):
    with pytest.raises(UserError, match=f"evaluation.test_limits: .*{message}"):
        within_limits(PROBLEMS, TYPE_OF, [limit])


def test_the_mean_over_types_weighs_a_small_type_like_a_large_one():
    counts = ("steps", "invalid_actions", "unparsed_turns", "tokens", "overflow", "restarts")
    rows = [
        {"problem_id": problem.id, "kind": "greedy", "score": score, "correct": score == 1}
        | dict.fromkeys(counts, 0)
        for problem, score in zip(PROBLEMS, [1, 0, 1, 0.25, 1, 0.5], strict=True)
    ]
    found = {metric.metric: metric.value for metric in measure(rows)}
    assert (found["score"], found["score_over_types"]) == (0.625, 0.5)  # of 1, ¼ and ¼
