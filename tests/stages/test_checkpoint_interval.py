"""When a job saves, on a clock that the test moves."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from cotrain.runtime import context
from studies import keys, plan_of


@pytest.mark.parametrize(
    ("setting", "minutes", "save_seconds", "steps_between"),
    [
        (600, None, 5, [6, 6, 6]),
        (600, None, 300, [6, 30, 30]),  # ten times the save
        (600, 80, 300, [6, 12, 12]),  # but a quarter of the time limit at most
        (600, 20, 5, [3, 3, 3]),
        (0, 80, 300, [1, 1, 1]),
    ],
)
def test_slow_saves_come_less_often(
    tmp_path, monkeypatch, setting, minutes, save_seconds, steps_between
):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(context, "time", clock)
    plan = plan_of(tmp_path, {"compute.checkpoint_seconds": setting})
    job = context.Context(plan, keys(plan, "train_round")[0], minutes)
    saved = [0]
    for step in range(1, sum(steps_between) + 1):
        clock.now += 100
        if job.checkpoint_due():
            clock.now += save_seconds
            job.checkpoint_saved(step)
            saved.append(step)
    assert [later - earlier for earlier, later in pairwise(saved)] == steps_between
