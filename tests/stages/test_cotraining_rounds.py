"""Label-free arms, learned rewards and teams, with a real model."""

import json
import os
import random
import shutil
import sys

import pandas as pd
import pytest
from transformers import AutoTokenizer

from architectures import save_random_model
from cotrain.config.data import Arithmetic
from cotrain.engines.sampling.hosts import TransformersHost
from cotrain.errors import UserError
from cotrain.tasks.lab.arithmetic import ArithmeticTask
from launch import call
from studies import ROOT, Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run

PROPOSING = {"lab": {"proposes": True, "max_steps": 150}, "sft": None}
ARMS = {
    "ttrl": {"method": "ttrl", "train": {"votes": 6}},
    "mae": {
        "method": "mae",
        "options": {"trials": 2, "min_quality": 0},
        "policy": PROPOSING,
        "roles": {"proposer": {"max_new_tokens": 12}, "screener": {"max_new_tokens": 2}},
    },
    "prime": {"method": "prime"},
    "cooper": {"method": "cooper", "options": {"warmup_steps": 1, "negatives": "sampled"}},
    "spin": {"method": "spin"},
    "magrpo": {"method": "magrpo"},
}
LABEL_FREE = {
    "ttrl": {"method": "ttrl"},
    "judged": {"method": "grpo", "train": {"labels": "judge", "loss": {"entropy": 0.1}}},
    "tango": {"method": "tango", "options": {"warmup_steps": 1}, "train": {"labels": "vote"}},
    "mae": {
        "method": "mae",
        "options": {"judge": "verifier", "pool_share": 0.5},
        "roles": {"proposer": {"max_new_tokens": 4}},
    },
    **{name: ARMS[name] | {"train": {"labels": "vote"}} for name in ("prime", "cooper", "spin")},
    "magrpo": {"method": "magrpo", "options": {"turns": 1}, "train": {"labels": "vote"}},
}


def logged(plan, name):
    return pd.concat(pd.read_parquet(f / f"{name}.parquet") for f in folders(plan, "train_round"))


def trained_weights(plan):
    return {
        (snapshot.arm, file.parent.name): file.read_bytes()
        for snapshot in plan.snapshots
        if snapshot.training
        for file in plan.path(snapshot.training).glob("policies/*/model.safetensors")
    }


@pytest.mark.parametrize("name", ARMS)
def test_a_killed_round_resumes_bit_for_bit(name, results, monkeypatch):
    plan = plan_of(results, {"compute.checkpoint_seconds": 0}, arms={name: ARMS[name]})
    run(plan)
    state = folders(plan, "train_round")[-1] / "state"
    expected = digests(plan, "train_round"), [f.read_text() for f in state.glob("method.json")]
    kill_after_checkpoint(monkeypatch, 5)
    with pytest.raises(Killed):
        run(plan, rerun=keys(plan, "train_round"))
    run(plan)
    resumed = digests(plan, "train_round"), [f.read_text() for f in state.glob("method.json")]
    assert resumed == expected
    assert all(json.loads((state / "position.json").read_text())["versions"].values())
    assert (name == "mae") == any(json.loads(text)["pool"] for text in expected[1])


def questions(folder, answers):
    """A file of the smoke study's questions. `answers` changes the list of their answers."""
    problems = ArithmeticTask(Arithmetic(problems=60, steps=2, modulus=5)).generate(0)
    table = pd.DataFrame({"question": [problem.question for problem in problems]})
    if answers:
        table["answer"] = answers([problem.answer for problem in problems])
    table.to_csv(path := folder / "questions.csv", index=False)
    return path


def on_file(results, file, model, arms, **top_level):
    changes = {
        "roles.generator.prompt": "{question} ",
        "roles.evaluator.prompt": "{question} {steps} ",
        "policy.model": str(model),
        "policy.sft": None,
    }
    data = {"source": str(file), "validation_size": 4, "test_size": 4}
    return plan_of(results, changes | {"data": data}, arms=arms, rounds=1, **top_level)


def test_gold_answers_leave_no_trace_in_label_free_weights(tmp_path, model_folder):
    arms = LABEL_FREE | {"supervised": {"method": "grpo"}}
    weights, accuracy = [], []
    for answers in (list, lambda own: random.Random(0).sample(own, len(own))):
        plan = on_file(tmp_path, questions(tmp_path, answers), model_folder, arms)
        run(plan)
        weights.append(trained_weights(plan))
        steps = logged(plan, "steps")
        accuracy.append(steps.value[steps.metric == "label_precision"].mean())
    true, scrambled = weights
    assert {arm for arm, _ in true} == set(arms)
    assert {arm for arm, name in true if true[arm, name] != scrambled[arm, name]} == {"supervised"}
    assert accuracy[0] != accuracy[1]
    start = (model_folder / "model.safetensors").read_bytes()
    assert {arm for (arm, _), end in true.items() if end != start} == set(arms)


@pytest.mark.slow
def test_a_file_without_answers_goes_through_to_the_report(tmp_path, model_folder):
    file = questions(tmp_path, None)
    plan = on_file(tmp_path, file, model_folder, {"tango": LABEL_FREE["tango"]})
    run(plan, through="report")
    (tables,) = folders(plan, "collect_tables")
    measured = set(pd.read_csv(tables / "metrics.csv").metric)
    assert "agreement" in measured
    assert not any("accuracy" in name or "accepted" in name for name in measured)
    assert "agreement among" in (folders(plan, "render_report")[0] / "index.html").read_text()
    with pytest.raises(UserError, match="52 training problems have no answer"):
        run(on_file(tmp_path, file, model_folder, {"a": {"method": "grpo"}}))


def test_spins_opponent_and_reference_are_the_round_before(results):
    plan = plan_of(results, {"policy.optimizer.learning_rate": 0.01}, arms={"a": ARMS["spin"]})
    run(plan)
    steps = logged(plan, "steps")
    losses = steps[steps.metric == "logistic_loss"].set_index("step").value
    assert list(losses.index[(losses - 0.693147).abs() < 1e-5]) == [1, 4]
    assert set(logged(plan, "rollouts").query("role == 'opponent'").policy) == {"shared.previous"}


def test_only_those_who_answer_are_evaluated_and_a_team_answers_together(results):
    plan = plan_of(
        results, arms={name: ARMS[name] for name in ("ttrl", "prime", "magrpo")}, rounds=0
    )
    assert len(keys(plan, "generate_turns")) == 4  # the first two arms share theirs
    run(plan, through="generate")
    alone, _, team, _ = (
        pd.read_parquet(folder / "responses.parquet").query("kind == 'greedy'")
        for folder in folders(plan, "generate_turns")
    )
    assert list(team.text) == list(alone.text)
    assert list(team.tokens) == list(2 * alone.tokens)


def test_prime_refuses_a_scorer_with_another_tokenizer(results, model_folder, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(model_folder)
    tokenizer.add_tokens(["more"])
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    save_random_model("llama", tmp_path / "tokenizer", tmp_path / "other")
    scorer = {"scorer": {"model": str(tmp_path / "other"), "sft": None}}
    with pytest.raises(UserError, match="shared and scorer need the same tokenizer"):
        run(plan_of(results, arms={"a": ARMS["prime"] | {"policies": scorer}}))


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"method": "mae", "train": {"labels": "gold"}}, "mae cannot learn from 'gold'"),
        ({"method": "prime", "roles": {"scorer": {"policy": "shared"}}}, "cannot share"),
        ({"method": "cooper", "policies": {"scorer": {"frozen": True}}}, "cannot be frozen"),
        (LABEL_FREE["tango"] | {"options": {"step_rewards": "exact"}}, "need gold labels"),
        ({"method": "grpo", "roles": {"scorer": {}}}, "unknown role"),
    ],
)
def test_what_cannot_work_is_refused_at_once(arm, message, tmp_path):
    with pytest.raises(UserError, match=message):
        plan_of(tmp_path, arms={"a": arm})


def test_a_role_takes_anothers_settings_but_not_a_prompt_for_another_job(tmp_path):
    changes = {
        "roles.generator.prompt": "= {question}",
        "roles.evaluator.prompt": "{question}{steps}",
    }
    arms = {
        "cooper": {"method": "cooper"},
        "magrpo": {"method": "magrpo"},
        "swept": {
            "method": "grpo",
            "sweep": {"train.labels": ["gold", "judge"]},
            "policies": {"judge": {"sft": None}},
        },
    }
    plan = plan_of(tmp_path, changes, arms=arms, rounds=1)
    cooper, magrpo, gold, judged = (plan.jobs[k].spec().roles for k in keys(plan, "train_round"))
    assert cooper["corrupter"].max_new_tokens == 20
    assert cooper["corrupter"].prompt.text == "{question} {response} "
    assert magrpo["teammate-1"].prompt.text == "= {question}"
    assert "judge" not in gold and judged["judge"].prompt.stepwise


def test_a_sampler_leaves_room_for_a_learner_that_never_samples(results, monkeypatch):
    rests = []
    monkeypatch.setattr(TransformersHost, "rest", lambda host: rests.append(host))
    run(plan_of(results, arms={"a": ARMS["spin"]}, rounds=1))
    assert len(rests) == 3 + 1  # after each step, and on closing


def test_settings_that_go_without_saying_split_no_jobs(tmp_path):
    arms = {
        "a": {"method": "grpo"},
        "b": {"method": "grpo", "train": {"labels": "gold", "votes": 9}},
    }
    assert len(keys(plan_of(tmp_path, arms=arms), "train_round")) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("name", "sharding"), [("prime", "zero3"), ("spin", "none")])
def test_two_ranks_read_and_learn_what_one_does(results, name, sharding):
    alone = plan_of(results, arms={name: ARMS[name]}, rounds=1)
    run(alone)
    expected = logged(alone, "steps")
    shutil.rmtree(folders(alone, "train_round")[0])
    plan = plan_of(results, {"compute.sharding": sharding}, arms={name: ARMS[name]}, rounds=1)
    (key,) = keys(plan, "train_round")
    job = [sys.executable, ROOT / "tests/ranks/rigged_job.py", plan.freeze(), key, "--gpus", 2]
    call(job, plan.workdir, env=os.environ | {"RIG_RULE": "train_round"})
    pd.testing.assert_frame_equal(logged(plan, "steps"), expected, rtol=1e-2, atol=1e-4)
