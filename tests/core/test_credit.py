import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.core.credit import class_balanced, outcome_advantages, standardise
from scripted import turn

rewards = st.lists(st.floats(-1000, 1000), min_size=1, max_size=16)


def test_standardising_uses_the_sample_deviation():
    # Mean 25; squared deviations 5625 + 3 * 625 = 7500; over n - 1 that is 2500, so 50.
    assert standardise([100, 0, 0, 0]) == pytest.approx([75 / 50.0001] + [-25 / 50.0001] * 3)


@pytest.mark.parametrize("equal", [[0.35] * 8, [0.1] * 3, [7.0]])
def test_equal_rewards_give_exactly_zero(equal):
    assert standardise(equal) == [0.0] * len(equal)


def test_one_outlier_stays_bounded():
    assert max(standardise([0.35] * 7 + [0.95])) == pytest.approx(7 / math.sqrt(8), rel=1e-3)


@given(rewards)
def test_advantages_are_centred_bounded_and_keep_order(values):
    scores = standardise(values)
    assert sum(scores) == pytest.approx(0, abs=1e-6)
    assert max(map(abs, scores)) <= (len(values) - 1) / math.sqrt(len(values)) + 1e-6
    assert [score for _, score in sorted(zip(values, scores, strict=True))] == sorted(scores)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 5)), max_size=12), st.randoms())
def test_groups_follow_their_key_and_not_their_position(rows, chance):
    turns = [turn([1, 2], problem=problem, reward=reward) for problem, reward in rows]
    shuffled = chance.sample(turns, len(turns))
    assert outcome_advantages(turns, lambda t: t.problem_id) == outcome_advantages(
        shuffled, lambda t: t.problem_id
    )


def balanced(groups):
    """A group's name is its key, and an upper-case name is the other label."""
    turns = [turn(problem=name, reward=r) for name, values in groups.items() for r in values]
    advantages = class_balanced(
        turns, lambda t: t.problem_id, lambda t: t.problem_id.isupper(), {True: 9, False: 9}
    )
    return [advantages[t][0] / 2 for t in turns]  # in a pair, that is the weight


def test_each_class_gets_the_same_total_weight_among_turns_that_can_be_compared():
    weights = balanced({"a": [9, 0], "b": [9, 0], "c": [9, 0], "A": [9, 0], "B": [9], "C": [0]})
    assert weights == pytest.approx([2 / 3, -2 / 3] * 3 + [2, -2, 0, 0], rel=1e-4)


def test_one_class_alone_teaches_nothing():
    assert balanced({"a": [9, 0], "B": [9]}) == [0, 0, 0]


def test_a_class_that_is_mastered_does_not_silence_the_other():
    assert balanced({"a": [9, 0], "B": [9, 9]}) == pytest.approx([1, -1, 0, 0], rel=1e-4)
