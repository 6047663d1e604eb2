"""Contexts that only grow, exact probabilities, and what of a problem a role may see."""

import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from transformers import AutoModelForCausalLM

from cotrain.commands.cast import cast_of_study
from cotrain.core.conversation import Conversation
from cotrain.core.play import play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role, column_slots
from cotrain.core.weights import Weights
from cotrain.data.parquet import read_problems
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling.local import TransformersSampler
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.rerun import Selection
from cotrain.pipeline.study_files import open_study
from cotrain.store.parquet import read_rows
from scripted import ScriptedSampler, played_turns
from studies import folders, plan_of, run

PROBLEM = Problem("p", "a: 1 + 2 b: + 1", "4", columns={"hint": "add", "key": "four"})


@pytest.fixture(scope="module")
def policy(model_folder):
    return ModelLoader().frozen(Weights(str(model_folder)))


def played(play, policy, role):
    sampler = TransformersSampler(policy, 8)
    (result,) = play_all(play, [PROBLEM], {"r": role}, {"p": sampler}, temperature=1)
    return result


def test_a_context_keeps_the_ids_that_were_sampled(policy):
    async def play(episode):
        talk = Conversation(episode, "r")
        first = await talk.speak()
        talk.observe(" ok ")
        return first, await talk.speak(), await talk.speak("a: 2 + 2")

    turns = played(play, policy, Role(Prompt("{question} ", "<think>"), "</answer>", "p", 5))
    for before, after in pairwise(turn.completion for turn in turns):
        kept = [*before.prompt_ids, *policy.renderer.spoken(before.token_ids)]
        assert list(after.prompt_ids[: len(kept)]) == kept
    assert policy.renderer.decode(turns[2].completion.prompt_ids).endswith("a: 2 + 2 <think>")
    assert {turn.sample for turn in turns} == {turns[0]}


def test_probabilities_are_the_models_own(policy, model_folder):
    options = ["1", "2 + 2", "a: 1"]
    role = Role(Prompt("{question} ", "<think>"), "", "p", 1)
    found = played(lambda episode: episode.probabilities("r", options), policy, role)
    model, encode = AutoModelForCausalLM.from_pretrained(model_folder), policy.renderer.encode_more
    start, logs = encode(f"{PROBLEM.question} <think>"), []
    for option in map(encode, options):
        logits = model(torch.tensor([start + option])).logits[0, len(start) - 1 : -1]
        logs.append(logits.log_softmax(-1)[range(len(option)), option].sum())
    assert found == pytest.approx(torch.stack(logs).softmax(0).tolist(), rel=1e-2, abs=1e-7)
    cramped = replace(role, max_context=len(start) + 1)
    assert played(lambda episode: episode.probabilities("r", options), policy, cramped) is None


def test_a_rollout_sees_only_the_columns_that_a_prompt_names():
    async def play(episode):
        rollout = episode.branch()
        await rollout.ask("r")
        assert rollout.problem == Problem("p", PROBLEM.question)
        assert rollout.problem.columns == {"hint": "add"}

    roles = {"r": Role(Prompt("{question} {hint} {key}"), "", "p", 1, columns=("hint",))}
    (turn,) = played_turns(play, [PROBLEM], roles, {"p": ScriptedSampler(lambda _: "x")})
    assert turn.request.prompt.text == f"{PROBLEM.question} add {{key}}"


def test_a_chat_and_its_columns_reach_training_and_evaluation(tmp_path, model_folder):
    chat = [{"role": "user", "content": "1 + 1"}, {"role": "assistant", "content": "is 2"}]
    rows = [
        {
            "prompt": [*chat, {"role": "user", "content": f"a: {n} + 1"}],
            "answer": "1",
            "solution": "1",
        }
        | {"hint": "ok", "key": "SECRET"}
        for n in range(20)
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    plan = plan_of(
        tmp_path / "results",
        {"roles.generator.prompt": "{question} {hint} ", "roles.generator.chat": False},
        data={"source": str(tmp_path / "rows.json")},
        policy={"model": str(model_folder), "sft": {"steps": 1}},
        arms={"grpo": {"method": "grpo"}},
        rounds=1,
    )
    run(plan, through="evaluate")
    for row in read_rows(folders(plan, "train_round")[0] / "rollouts.parquet"):
        assert re.fullmatch(r"User: 1 \+ 1\n\nAssistant: is 2\n\na: \d+ \+ 1 ok ", row["prompt"])


def test_plain_questions_go_through_the_template_after_training_on_chats(tmp_path, model_folder):
    rows = [{"prompt": [{"role": "user", "content": f"{n} + 1"}], "answer": "1"} for n in range(20)]
    (tmp_path / "chats.json").write_text(json.dumps(rows))
    (tmp_path / "plain.csv").write_text("question,answer\n1 - 1,0\n")
    study = {
        "study": "chats",
        "results_dir": str(tmp_path),
        "data": {"source": str(tmp_path / "chats.json")},
        "policy": {"model": str(model_folder)},
        "arms": {"base": {"method": "sft"}},
        "evaluation": {"datasets": {"plain": {"source": str(tmp_path / "plain.csv")}}},
    }
    (file := tmp_path / "study.json").write_text(json.dumps(study))
    run(plan := make_plan(*open_study(file, [])), through="data")
    (problem,) = read_problems(folders(plan, "prepare_data")[1] / "test.parquet")
    assert problem.is_chat
    assert cast_of_study(file, [], Selection()).roles["generator"].prompt.chat


def test_which_braces_may_name_a_column():
    text = (
        r"{question}{hint} ${price} [A]{my col} {x} \frac{ab}{cd} x^{max} {{raw}} { no } {answer}"
    )
    assert column_slots(text) == ["hint", "my col", "price", "x"]
