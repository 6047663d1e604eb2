import numpy as np
import pandas as pd
import pytest

from cotrain.evaluation.alarms import alarms
from cotrain.evaluation.learning import Run, unlearned

STEPS = 40
HEALTHY = {
    "reward": (0.2, 0.7),
    "step_reward": (0.1, 0.8),
    "correct": (0.2, 0.7),
    "entropy": (0.5, 0.2),
    "length": (100, 130),
    "truncated": (0.05, 0.05),
}


def raised(right=(40, 10), wrong=(5, 45), seed=0, learns=1, splits=("validation",), **changes):
    """Each class is given as accepted and rejected, and each curve by its ends."""
    run, chance = {"arm": "a", "seed": 0}, np.random.default_rng(seed)
    counts = pd.DataFrame(
        run
        | {"round": 1, "dataset": "d", "split": split}
        | {"role": "evaluator", "metric": f"{t}_{v}", "value": n, "n": 100}
        for split in splits
        for t, numbers in (("right", right), ("wrong", wrong))
        for v, n in zip(("accepted", "rejected", "no_verdict"), (*numbers, 0), strict=True)
    )
    curves = pd.DataFrame(
        run
        | {
            "role": "generator",
            "step": step,
            "metric": name,
            "value": value * chance.normal(1, 0.1),
        }
        for name, ends in (HEALTHY | changes).items()
        for step, value in enumerate(np.interp(range(STEPS), (5, 30), ends))
    )
    learning = curves.query("metric == 'reward'").assign(metric="learns", value=learns)
    return alarms(counts, pd.concat([curves, learning])).warning.tolist()


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"right": (50, 0), "wrong": (46, 4)}, "one verdict only"),
        ({"right": (2, 48), "wrong": (1, 49)}, "one verdict only"),
        ({"correct": (0.4, 0.3)}, "reward rises without accuracy"),
        ({"correct": (0.4, 0.3), "reward": (0.4, 0.3)}, "reward rises without accuracy"),
        ({"entropy": (0.5, 0.02)}, "entropy collapse"),
        ({"length": (100, 250)}, "runaway length"),
        ({"truncated": (0.05, 0.5)}, "runaway length"),
    ],
)
def test_each_fault_sets_off_its_own_warning(changes, expected):
    assert raised(**changes) == [expected]


def test_test_responses_make_up_for_a_small_validation_split():
    rejecting = {"right": (0, 5), "wrong": (0, 45)}
    assert raised(**rejecting) == []
    assert raised(**rejecting, splits=("validation", "test")) == ["one verdict only"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"right": (198, 0), "wrong": (2, 0)},
        {"right": (0, 2), "wrong": (0, 198)},
        {"correct": (0.5, 1), "entropy": (0.5, 0.01)},
        dict.fromkeys(("reward", "step_reward", "correct"), (0.4, 0.4)),
        {"correct": (0.4, 0.3), "learns": 0},
    ],
    ids=["learning", "a good generator", "a bad one", "a solved task", "no progress", "idle"],
)
def test_a_sound_run_sets_off_none(changes):
    assert [name for seed in range(5) for name in raised(seed=seed, **changes)] == []


def after_training(*rounds):
    """Each round gives the greedy accuracy of each split that it measured, on 100 problems."""
    metrics = pd.DataFrame(
        {"arm": "a", "seed": 0, "round": number, "dataset": "d", "split": split}
        | {"role": "generator", "metric": "accuracy", "value": value, "n": 100}
        for number, splits in enumerate(rounds)
        for split, value in splits.items()
    )
    untrained = pd.DataFrame(columns=["arm", "seed", "role", "step", "metric", "value"])
    return alarms(metrics, untrained)[["warning", "detail"]].to_numpy().tolist()


def test_a_run_that_ends_three_standard_errors_below_its_start_is_named():
    # Around a half, three standard errors are 3 * sqrt(2 * 0.25 / 200) = 0.15 on both splits.
    start = {"validation": 0.56, "test": 0.6}
    assert after_training(start, {"validation": 0.4, "test": 0.44}) == [
        ["worse than its start", "greedy accuracy went from 0.58 to 0.42 on 200 problems"]
    ]
    assert after_training(start, {"validation": 0.42, "test": 0.46}) == []
    assert after_training(start, {"validation": 0.4}) == []  # 0.21 on one split


def test_a_dip_a_gain_or_no_training_is_not_worse_than_the_start():
    start = {"validation": 0.5, "test": 0.5}
    assert after_training(start, {"validation": 0.0}, start) == []
    assert after_training(start, {"validation": 1.0, "test": 1.0}) == []
    assert after_training(start) == []
    assert after_training({"test": 0.0}, {"test": 0.0}) == []


def without_learning(policies, *seeds):
    """Each seed gives, by role, the gradient's norm and the share of turns with an advantage."""
    training = pd.DataFrame(
        {"arm": "a", "seed": seed, "role": role, "step": 1, "metric": metric, "value": value}
        for seed, roles in enumerate(seeds)
        for role, values in roles.items()
        for metric, value in zip(("grad_norm", "with_advantage"), values, strict=False)
    )
    metrics = pd.DataFrame([{"arm": "a", "seed": 0, "role": "", "dataset": "d", "metric": ""}])
    metrics = metrics.assign(round=0, split="test", value=0, n=1)
    runs = [Run("a", seed, policies, ["generator", "evaluator"]) for seed in range(len(seeds))]
    found = alarms(metrics, training, runs)
    return found.role.tolist(), [role for _, role in unlearned(found, len(seeds))]


def test_weights_have_learned_if_any_of_their_roles_had_an_advantage():
    apart, shared = {"generator": "g", "evaluator": "e"}, {"generator": "s", "evaluator": "s"}
    one_sided = {"generator": (1e-7, 0), "evaluator": (1, 0.5)}  # the first is the KL's rounding
    assert without_learning(apart, one_sided) == (["generator"], ["generator"])
    assert without_learning(shared, one_sided) == ([], [])
    assert without_learning({"evaluator": "e"}, one_sided) == ([], [])  # a frozen generator


def test_an_arm_that_learned_in_some_seeds_is_still_compared():
    assert without_learning({"generator": "g"}, {"generator": (0, 0)}, {"generator": (1, 1)}) == (
        ["generator"],
        [],
    )


def test_a_round_that_logged_no_advantages_goes_by_its_gradient():
    assert without_learning({"generator": "g"}, {"generator": (1,)}) == ([], [])
    assert without_learning({"generator": "g"}, {"generator": (0,)})[1] == ["generator"]
