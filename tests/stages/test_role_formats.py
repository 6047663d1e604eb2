"""A study chooses each role's format, and reading comprehension runs through every stage."""

import json

import pandas as pd
import pytest
from transformers import AutoTokenizer

from architectures import save_random_model
from cotrain.config.training import Train
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.errors import UserError
from cotrain.methods import METHODS
from cotrain.tasks.answers.math import MathTask
from scripted import in_turn, played_turns
from studies import folders, keys, plan_of, run
from tokenizing import one_token_a_byte

TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}[{{ name }}]<think>{% endif %}"
)
REAL = {"data": {"source": "gsm8k"}, "policy": {"model": "owner/name"}}


def roles_of(tmp_path, roles, own=None, method="grpo", **train):
    arms = {"one": {"method": method, "roles": own or {}, "train": train}}
    plan = plan_of(tmp_path, roles=roles, arms=arms, **REAL)
    return plan.jobs[keys(plan, "train_round")[0]].spec().roles


def test_an_arm_can_empty_each_part_of_the_format(tmp_path):
    full = {"system": "Be brief.", "opening": "A:", "stop": ["\n", "."], "chat": True}
    study = {"generator": full | {"template_options": {"name": "x"}}}
    role = roles_of(tmp_path, study)["generator"]
    assert (role.prompt.system, role.prompt.opening, role.stop) == ("Be brief.", "A:", ("\n", "."))
    assert role.prompt.template_options == {"name": "x"}
    empty = {"generator": {"system": "", "opening": "", "stop": "", "template_options": {}}}
    role = roles_of(tmp_path, study, empty)["generator"]
    assert (role.prompt, role.stop) == (Prompt(role.prompt.text, chat=True), ())


def test_a_format_is_lent_only_to_a_role_that_writes_alike(tmp_path):
    study = {"evaluator": {"system": "Check.", "opening": "", "stop": "!"}}
    judge = roles_of(tmp_path, study, labels="judge")["judge"]
    assert (judge.prompt.system, judge.prompt.opening, judge.stop) == ("Check.", "", "!")
    rater = roles_of(tmp_path, study, method="mae")["judge"]
    assert (rater.prompt.system, rater.prompt.opening) == ("", "<evaluate>")


def test_switching_thinking_off_drops_the_default_think(tmp_path):
    off = {"chat": True, "template_options": {"enable_thinking": False}}
    assert roles_of(tmp_path, {"generator": off})["generator"].prompt.opening == ""
    with pytest.raises(UserError, match=r"roles\.generator\.opening: it opens a think block"):
        roles_of(tmp_path, {"generator": off | {"opening": "<think>"}})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"template_options": {"name": "x"}}, "only a chat template reads them"),
        ({"chat": True, "template_options": {"tokenize": True}}, "sets 'tokenize' itself"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, settings, cause):
    with pytest.raises(UserError, match=cause):
        roles_of(tmp_path, {"generator": settings})


def test_only_chat_prompts_depend_on_how_templates_are_rendered(tmp_path, monkeypatch):
    def all_keys(chat):
        changes = {"policy.model": "owner/name", "roles.generator.chat": chat}
        plan = plan_of(tmp_path, changes)
        rules = ("write_critiques", "train_sft", "train_round", "generate_turns")
        return {key for rule in rules for key in keys(plan, rule)}

    plain, chat = all_keys(False), all_keys(True)
    monkeypatch.setattr("cotrain.pipeline.keys.CHAT_REVISION", 99)
    assert all_keys(False) == plain and all_keys(True).isdisjoint(chat)


def test_only_jobs_with_a_users_adapter_depend_on_how_it_is_loaded(tmp_path, monkeypatch):
    (adapter := tmp_path / "adapter").mkdir()
    settings = {"base_model_name_or_path": "owner/name", "r": 16, "lora_alpha": 32}
    (adapter / "adapter_config.json").write_text(json.dumps(settings))

    def rounds(model):
        return set(keys(plan_of(tmp_path, policy={"model": model, "lora": {}}), "train_round"))

    plain, adapted = rounds("owner/name"), rounds(str(adapter))
    monkeypatch.setattr("cotrain.pipeline.keys.ADAPTER_REVISION", 99)
    assert rounds("owner/name") == plain and rounds(str(adapter)).isdisjoint(adapted)


@pytest.mark.parametrize(
    ("prompt", "stop", "texts", "rewards", "unparsed"),
    [
        (Prompt("?", "<answer>"), "</answer>", ["<answer>8</answer>", "8"], [5, 0], [0, 1]),
        (Prompt("?"), "", ["<think>a</think><answer>8</answer>", r"\boxed{8}"], [0, 0], [0, 0]),
        (Prompt("?"), "", [r"\boxed{7}", ""], [100, 0], [0, 1]),
    ],
)
def test_no_tag_outside_the_format_earns_or_costs(prompt, stop, texts, rewards, unparsed):
    method = METHODS["grpo"].of(MathTask(), Train(samples=2), METHODS["grpo"].Options())
    turns = played_turns(
        lambda episode: method.play(episode, None),
        [Problem("p", "3 + 4?", "7")],
        {"generator": Role(prompt, stop, "g", 9)},
        {"g": in_turn(*texts)},
        temperature=1,
        seed=0,
    )
    assert [turn.reward for turn in turns] == rewards
    assert [turn.notes["parse_failure"] for turn in turns] == unparsed


def test_a_reading_study_trains_a_chat_model_in_its_own_format(tmp_path):
    tokenizer = one_token_a_byte("<think>", "</think>")
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    ends = {"eos_token_id": tokenizer.eos_token_id}
    model = save_random_model("llama", tmp_path / "tokenizer", tmp_path / "model", **ends)
    rows = [
        {"title": f"T{n // 2}", "context": f"Rain. It is {n}.", "question": "What?", "answers": [n]}
        for n in range(12)
    ]
    (file := tmp_path / "rows.json").write_text(json.dumps(rows))
    data = {"source": str(file), "task": "reading", "passages": "sentence", "test_size": 3}
    data["validation_size"] = 1
    role = {"chat": True, "system": "Read.", "template_options": {"name": "bot"}}
    role |= {"prompt": "{question}", "max_new_tokens": 4}
    policy = {"model": str(model), "sft": {"data": "generator", "steps": 1, "batch_size": 2}}
    arms = {"grpo": {"method": "grpo"}, "tango": {"method": "tango"}}
    arms["tango"]["options"] = {"warmup_steps": 1}
    plan = plan_of(
        tmp_path,
        {"train.steps_per_round": 1, "roles.generator": role, "policy": policy, "data": data},
        arms=arms,
        rounds=1,
    )
    run(plan, through="evaluate")
    turn = pd.read_parquet(folders(plan, "train_round")[0] / "rollouts.parquet").iloc[0]
    seen = AutoTokenizer.from_pretrained(model).decode(turn.prompt_ids)
    assert seen.startswith("[system]Read.[user]Passage: It is ")
    assert seen.endswith(".\nQuestion: What?[bot]<think></think><answer>")
    metrics = pd.read_csv(plan.folder / "tables" / "metrics.csv").query("split == 'test'")
    assert set(metrics.query("metric in ('em', 'f1')").n) == {4}  # two whole articles
