"""Roles that an OpenAI-compatible endpoint plays."""

import random
import shutil
import time
import zlib

import pandas as pd
import pytest

from cotrain.config.policy import Endpoint
from cotrain.core.conversation import Conversation
from cotrain.core.play import play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.weights import Remote
from cotrain.engines.endpoint import EndpointSampler
from cotrain.errors import UserError
from cotrain.store.parquet import read_rows
from servers import endpoint
from studies import digests, folders, keys, plan_of, run


def accepts(text):
    return zlib.crc32(text.encode()) % 2 == 0


def verdict(body):
    word = "correct" if accepts(body["messages"][-1]["content"]) else "wrong"
    return f"<evaluate>so</evaluate> <verify>{word}</verify> <answer>1</answer> <score>9</score>"


def judged(results, url, **more):
    policies = {"judge": {"model": "big", "url": url, **more}}
    arm = {"method": "grpo", "train": {"labels": "judge"}, "policies": policies}
    return plan_of(results, arms={"a": arm}, rounds=1)


def test_a_judges_verdicts_become_rewards_whenever_they_come_and_are_paid_for_once(results):
    chance = random.Random(0)

    def unsteady(body):
        time.sleep(chance.random() / 50)
        return 503 if chance.random() < 0.2 else verdict(body)

    with endpoint(unsteady) as (url, seen):
        run(plan := judged(results, url))
        turns = {
            row["id"]: row
            for row in read_rows(folders(plan, "train_round")[0] / "rollouts.parquet")
        }
        expected, paid = digests(plan, "train_round"), len(seen)
        run(plan, rerun=keys(plan, "train_round"))
        assert len(seen) == paid
        shutil.rmtree(plan.replies)
        again = judged(results, url, concurrency=1)
        run(again, rerun=keys(again, "train_round"))
    assert digests(again, "train_round") == expected
    verdicts = [row for row in turns.values() if row["role"] == "judge"]
    assert {accepts(row["prompt"]) for row in verdicts} == {True, False}
    for row in verdicts:
        solution = turns[row["parent"]]
        assert solution["reward"] < 100 or accepts(row["prompt"])
        assert dict(row["notes"])["accepted"] == accepts(row["prompt"])


@pytest.mark.parametrize("status", [500, 401])
def test_a_failed_call_stops_the_round_and_becomes_no_reward(results, status):
    with endpoint(lambda body: status) as (url, _):
        plan = judged(results, url, attempts=2)
        with pytest.raises(
            UserError, match=f"arms.a.policies.judge: .* answered {status}"
        ) as caught:
            run(plan)
    assert caught.value.may_pass() == (status == 500)
    assert not list(plan.store.glob("train_round/*/**/rollouts*.parquet"))
    assert not list(plan.replies.rglob("*.json"))


@pytest.mark.parametrize(
    ("method", "role"),
    [
        ("selfplay-1toN", "evaluator"),
        ("selfplay-1to1", "generator"),
        ("tango", "evaluator"),
        ("marti-debate", "teammate-1"),
        ("marti-chain", "evaluator"),
        ("magrpo", "teammate-1"),
        ("cooper", "corrupter"),
    ],
)
def test_any_role_that_does_not_learn_can_be_an_endpoint(results, method, role):
    with endpoint(verdict) as (url, seen):
        arm = {
            "method": method,
            "roles": {role: {"policy": "far", "top_p": 0.5}},
            "policies": {"far": {"model": "big", "url": url}},
            "policy": {"sft": None},
        }
        plan = plan_of(results, {"train.steps_per_round": 1}, arms={"a": arm}, rounds=1)
        run(plan, through="evaluate")
    training = pd.read_csv(plan.folder / "tables" / "training.csv").set_index(["role", "metric"])
    assert (training.value[role, "length"], training.value[role, "learns"]) == (7, 0)
    assert all(("top_p" in body) == (body["temperature"] > 0) for body in seen)


def test_a_conversation_goes_on_in_messages_and_nothing_can_be_forced(tmp_path):
    async def play(episode):
        talk = Conversation(episode, "r")
        await talk.speak()
        talk.observe(" Look.")
        await talk.speak("And?")
        await episode.probabilities("r", ["a", "b"])

    roles = {"r": Role(Prompt("{question}", system="Be brief."), "", "p", 9)}
    with endpoint(lambda body: "So.") as (url, seen):
        sampler = EndpointSampler("big", Remote(Endpoint(url=url), tmp_path, "policies.p"))
        with pytest.raises(UserError, match=r"policies\.p: an endpoint only writes text"):
            play_all(play, [Problem("p", "Why?")], roles, {"p": sampler})
    said = [(message["role"], message["content"]) for message in seen[-1]["messages"]]
    assert said == [
        ("system", "Be brief."),
        ("user", "Why?"),
        ("assistant", "So."),
        ("user", "And? Look."),
    ]


@pytest.mark.parametrize(
    ("policy", "named"),
    [
        ({"url": "http://127.0.0.1:9/v1"}, "name the model that the endpoint serves"),
        ({"url": "http://127.0.0.1:9/v1", "model": "m", "lora": {}}, "cannot be tuned"),
        ({"api_key_env": "MY_KEY"}, "needs a `url`"),
    ],
)
def test_an_endpoint_that_makes_no_sense_is_refused(tmp_path, policy, named):
    arm = {"method": "grpo", "train": {"labels": "judge"}, "policies": {"judge": policy}}
    with pytest.raises(UserError, match=named):
        plan_of(tmp_path, arms={"a": arm})
