import pytest

from cotrain.config.policy import Optimizer
from cotrain.config.training import Train
from cotrain.core.schedule import learning_rate, learning_roles, problem_indices


def test_warm_up_runs_once_and_the_cycle_repeats():
    train = Train(
        warmup=[{"learn": ["e"], "steps": 2}],
        cycle=[{"learn": ["g"], "steps": 3}, {"learn": ["e"]}],
    )
    order = "".join(learning_roles(train, "ge", step)[0] for step in range(1, 11))
    assert order == "eegggeggge"
    assert learning_roles(Train(), "ge", 7) == ["g", "e"]


def test_each_epoch_has_its_own_order_without_repeats():
    epochs = [
        [index for step in steps for index in problem_indices(10, 3, 0, step)]
        for steps in ((1, 2, 3), (4, 5, 6))
    ]
    assert [len(set(epoch)) for epoch in epochs] == [9, 9]
    assert epochs[0] != epochs[1]
    assert problem_indices(10, 3, 0, 1) != problem_indices(10, 3, 1, 1)


def test_the_rate_warms_up_and_decays_to_its_own_horizon():
    settings = Optimizer(learning_rate=1, warmup_steps=2, decay_steps=6)
    rates = [learning_rate(settings, step) for step in range(1, 9)]
    assert rates == pytest.approx([0.5, 1, 1, 0.853553, 0.5, 0.146447, 0, 0], abs=1e-6)
