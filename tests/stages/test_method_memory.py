"""What a method remembers reaches its next round whole, or stops the run at once."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from cotrain.core.user_code import UserCode
from cotrain.errors import UserError
from cotrain.tasks.answers.math import MathTask
from cotrain.training.memory import MethodMemory

SOURCE = """
from collections import Counter
from cotrain.api import SolvingMethod

class Plain(SolvingMethod):
    roles = ("generator",)
    WORDS = {"a", "b"}
    history = []
    calls = 0
    play = credit = None

class Declared(Plain):
    def state(self):
        return self.kept

    def restore(self, state):
        self.kept = state

class Forgetful(Plain):
    def state(self):
        return {"a": 1}
"""


@pytest.fixture
def in_a_new_job(tmp_path):
    """Each job runs the user's file anew, so no two share a class."""
    jobs = iter(range(9))

    def build(name):
        code = UserCode(name=name, source=f"{SOURCE}# {tmp_path} {next(jobs)}")
        method = code.load()(MathTask(), 2, None)
        return method, MethodMemory(method)

    return build


@pytest.mark.parametrize(
    "state",
    [{"format": value, "outcome": 0.1} for value in (0.5, 7, 0, "x")] + [{"cotrain state": [1]}],
)
def test_a_state_may_have_any_key(tmp_path, in_a_new_job, state):
    method, memory = in_a_new_job("Declared")
    method.kept = state
    memory.save(tmp_path)
    method, memory = in_a_new_job("Declared")
    memory.restore(tmp_path)
    assert method.kept == state


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"seen": [1, {2}]}, r"state\(\)\['seen'\]\[1\] is of the type set"),
        ({"mean": np.float32(1)}, "of the type float32"),
        ({"by_step": {1: 0.5}}, "has the int 1 as a key"),
        ([1], "must return a dict"),
    ],
)
def test_a_state_that_is_no_json_is_refused(in_a_new_job, state, message):
    method, memory = in_a_new_job("Declared")
    method.kept = state
    with pytest.raises(UserError, match=message):
        memory.state()


def test_a_state_needs_a_way_back(in_a_new_job):
    with pytest.raises(UserError, match="must define `restore`"):
        in_a_new_job("Forgetful")[1].state()


def test_without_a_state_the_attributes_that_changed_are_kept(tmp_path, in_a_new_job):
    method, memory = in_a_new_job("Plain")
    assert memory.state() == {}
    method.format = {"mean": 0.5}
    method.history.append("x")
    type(method).calls += 1
    for _ in range(2):  # also across a round that changes nothing
        memory.save(tmp_path)
        method, memory = in_a_new_job("Plain")
        assert (method.history, method.calls) == ([], 0)
        memory.restore(tmp_path)
        assert (method.format, method.history, type(method).calls) == ({"mean": 0.5}, ["x"], 1)


@pytest.mark.parametrize("value", [Counter("a"), defaultdict(lambda: 0), (1,), {1: 2}, np.ones(2)])
def test_an_attribute_that_would_come_back_as_another_is_refused(in_a_new_job, value):
    method, memory = in_a_new_job("Plain")
    method.tally = value
    with pytest.raises(UserError, match=r"changes self\.tally .* Define `state` and `restore`"):
        memory.state()
