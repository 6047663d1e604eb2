"""Reward functions are called as their own libraries would call them."""

import asyncio
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trl.rewards import get_soft_overlong_punishment, think_format_reward

from cotrain.core.credit import by_problem, minibatches, outcome_advantages
from cotrain.core.problem import Problem
from cotrain.core.reward_functions import RewardFunction
from cotrain.core.rewards import Sample, WeightedReward, add_rewards, overlong_reward
from cotrain.core.turns import Request
from cotrain.errors import UserError
from scripted import turn

ROW = {"data_source": "quiz", "extra_info": {"index": 4}, "words": ["a"]}
TRUTH = {"reward_model": {"ground_truth": "0054"}}
PLAIN = Problem("p", "Why?", "54", columns=ROW, written=TRUTH)
CHAT = Problem("c", "Why?", messages=(("system", "Be brief."),), is_chat=True)


def values(function, problem=PLAIN, texts=("one", "three"), **options):
    samples = [Sample(problem, problem.without_gold(), text, [7] * len(text)) for text in texts]
    return [score.value for score in RewardFunction(function, "it", **options)(samples, 5)]


def test_trls_arguments():
    seen = {}

    def reward(completions, **kwargs):
        seen.update(kwargs, completions=completions)
        kwargs["words"][0].append("mine")
        return np.ones(len(completions))

    assert values(reward, max_steps=9) == [1, 1]
    assert (seen["prompts"], seen["completions"]) == (["Why?"] * 2, ["one", "three"])
    assert seen["completion_ids"] == [[7] * 3, [7] * 5]
    assert (seen["trainer_state"].global_step, seen["trainer_state"].max_steps) == (5, 9)
    assert seen["reward_model"] == [TRUTH["reward_model"]] * 2
    assert (seen["words"][1], PLAIN.columns["words"]) == (["a"], ["a"])


def test_a_chat_comes_as_messages():
    def reward(prompts, completions):
        assert prompts[0] == [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Why?"},
        ]
        assert completions[0] == [{"role": "assistant", "content": "one"}]
        return [0, None]

    assert values(reward, CHAT) == [0, None]
    texts = ["<think>so</think> yes", "no"]
    assert values(think_format_reward, PLAIN, texts, conversational=True) == [1, 0]


def test_verls_arguments_one_by_one_and_in_a_batch():
    def compute_score(data_source, solution_str, ground_truth, extra_info=None, bonus=0):
        assert (data_source, ground_truth, extra_info) == ("quiz", "0054", {"index": 4})
        return {"score": len(solution_str) + bonus, "acc": True, "pred": solution_str}

    def in_a_batch(data_sources, solution_strs, ground_truths, extra_infos):
        return list(map(compute_score, data_sources, solution_strs, ground_truths, extra_infos))

    assert values(compute_score, arguments={"bonus": 10}) == [13, 15]
    assert values(in_a_batch) == [3, 5]
    assert values(lambda solution_str, ground_truth: ground_truth == "0054") == [1, 1]
    assert values(lambda output, ground_truth, fee=1: len(output + ground_truth) - fee) == [6, 8]
    (score,) = RewardFunction(compute_score, "it")([Sample(PLAIN, PLAIN, "x", [1])], 0)
    assert score.details == {"acc": 1}


def test_cotrains_signature_sees_the_problem_as_the_method_does():
    def by_length(problem, response, weight):
        assert problem.answer is None
        return weight * len(response)

    assert values(partial(by_length, weight=-2)) == [-6, -10]


def test_async_calls_overlap_keep_their_order_and_share_a_loop():
    loops, second_done = set(), asyncio.Event()

    class Judge:
        async def __call__(self, problem, response):
            loops.add(asyncio.get_running_loop())
            await second_done.wait() if response == "one" else second_done.set()
            return len(response)

    async def batched(completions, **kwargs):
        loops.add(asyncio.get_running_loop())
        return [1, 2]

    assert (values(Judge()), values(batched), len(loops)) == ([3, 5], [1, 2], 1)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda completion: 1, r"signature \(completion\).*as for TRL"),
        (lambda a, b, c: 1, "missing a required argument: 'c'"),
        (lambda solution_str, truth: 1, "'truth'"),
        (lambda completions: [1], "1 rewards for 2 completions"),
        (lambda completions: 1.0, "must return a list"),
        (lambda completions: [1, float("nan")], "finite number, not nan"),
        (lambda solution_str: {"acc": 1}, "finite number"),
    ],
)
def test_a_function_that_cannot_serve_is_named(function, named):
    with pytest.raises(UserError, match=named):
        values(function)


def test_weights_add_up_and_a_turn_that_nothing_covers_is_compared_with_none():
    def reward(name, weight, *found):
        return WeightedReward(name, weight, RewardFunction(lambda completions: found, name))

    turns = [turn() for _ in range(3)]
    for own in turns:
        own.rewards = {}
    rewards = [reward("a", 2, 1, None, None), reward("b", -1, 3, 4, None)]
    add_rewards(rewards, dict.fromkeys(turns, Sample(PLAIN, PLAIN, "", [1])), 0)
    assert [own.reward for own in turns] == [-1, -4, 0]
    assert turns[0].notes == {"reward/a": 1, "reward/b": 3, "unscored": False}
    assert list(outcome_advantages(turns, by_problem, "dr-grpo").values()) == [[1.5], [-1.5], [0]]
    assert outcome_advantages(turns, by_problem, "reinforce++")[turns[2]] == [0]


@given(st.integers(1, 20), st.integers(1, 20))
def test_the_overlong_penalty_is_trls(length, buffer):
    said = turn([5] * length)
    said.request = Request("g", said.request.prompt, "", 20, 1, 0)
    (expected,) = get_soft_overlong_punishment(20, buffer)([[5] * length])
    assert overlong_reward(said, buffer, 3) == pytest.approx(3 * expected)


@given(st.lists(st.integers(1, 3), max_size=12), st.integers(1, 6))
def test_minibatches_share_out_whole_samples_evenly_and_in_order(sizes, count):
    turns = []
    for size in sizes:
        first, *later = (turn() for _ in range(size))
        for own in later:
            own.first = first
        turns += [first, *later]
    parts = minibatches({own: [1.0] for own in turns}, count)
    samples = [len({own.sample for own in part}) for part in parts]
    assert [own for part in parts for own in part] == turns
    assert (len(parts), sum(samples)) == (count, len(sizes))
    assert max(samples) - min(samples) <= 1
