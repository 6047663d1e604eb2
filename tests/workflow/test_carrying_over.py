"""A TRL script, a verl job, and other inputs that users bring, on SmolLM2."""

import json
import os
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest
import yaml
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from cotrain.config.load import load_study
from cotrain.core.examples import NO_LOSS
from cotrain.core.roles import Prompt
from cotrain.core.weights import Weights
from cotrain.engines.models import load_renderer
from cotrain.pipeline.planner import make_plan
from cotrain.store.parquet import read_rows
from cotrain.training.ready_made import ready_made_examples
from launch import cotrain
from manual import code_blocks
from servers import endpoint
from studies import ROOT, folders, run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FROM_TRL, FROM_VERL = code_blocks("trl-and-verl.md", "yaml")
SMALL = {
    "rounds": 1,
    "train.steps_per_round": 2,
    "train.problems_per_step": 2,
    "train.samples": 4,
    "roles.generator.max_new_tokens": 24,
    "data.validation_size": 2,
    "evaluation": {"samples": 1, "test_problems": 2},
    "resources.models.threads": 1,
}
SCRIPT = f"""import re

from datasets import load_dataset
from trl import GRPOConfig, GRPOTrainer

dataset = load_dataset("json", data_files="chats.jsonl", split="train")


def format_reward(completions, **kwargs):
    return [len(re.findall(r"\\d", completion[0]["content"])) / 10 for completion in completions]


def accuracy_reward(prompts, completions, ground_truth, **kwargs):
    assert all(prompt[0]["role"] == "system" for prompt in prompts)
    return [float(str(truth) in c[0]["content"]) for c, truth in zip(completions, ground_truth)]


arguments = GRPOConfig(output_dir="trained", reward_weights=[0.5, 1], max_steps=200)
trainer = GRPOTrainer("{MODEL}", [format_reward, accuracy_reward], arguments, dataset)
trainer.train()
"""
COMPUTE_SCORE = """from last_number import last_number

def compute_score(data_source, solution_str, ground_truth, extra_info=None):
    assert data_source == "openai/gsm8k" and extra_info["answer"].endswith(ground_truth)
    right = last_number(solution_str) == ground_truth
    return {"score": right - len(solution_str) / 1000, "acc": right}
"""
LAST_NUMBER = 'import re\ndef last_number(text): return ["", *re.findall(r"\\d+", text)][-1]\n'


@pytest.fixture(autouse=True)
def _in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def said(role, text):
    return {"role": role, "content": text}


def write_lines(name, rows):
    Path(name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def shared_rows(name):
    if not (file := Path(os.environ.get("COTRAIN_DATA", ""), name)).is_file():
        pytest.skip(f"COTRAIN_DATA has no {name}")
    return list(map(json.loads, file.read_text().splitlines()))


def carried_over(text, changes=None):
    """Runs the study for two small steps, and returns its turns and its held-out metrics."""
    Path("study.yaml").write_text(text)
    cotrain(".", "run", "study.yaml", "--config", f"set={json.dumps(SMALL | (changes or {}))}")
    folder = Path("results", yaml.safe_load(text)["study"])
    training = pd.read_csv(folder / "tables" / "training.csv")
    assert (training.query("metric == 'grad_norm'").value > 0).any()
    assert "own rewards" in (folder / "report" / "index.html").read_text()
    turns = read_rows(folder / "runs/grpo/seed-0/round-1/training/rollouts.parquet")
    return turns, pd.read_csv(folder / "tables" / "metrics.csv").query("split == 'test'")


@pytest.mark.slow
def test_a_trl_script_with_chats_and_two_rewards():
    def chat(number):
        return [said("system", "Be brief."), said("user", f"What is {number} plus 2?")]

    write_lines("chats.jsonl", ({"prompt": chat(n), "ground_truth": n + 2} for n in range(20)))
    Path("train_grpo.py").write_text(SCRIPT)
    turns, metrics = carried_over(FROM_TRL)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    for turn in turns:
        number = int(re.search(r"is (\d+)", turn["prompt"])[1])
        trls = tokenizer.apply_chat_template(chat(number), add_generation_prompt=True)
        assert turn["prompt_ids"] == trls["input_ids"]
        digits, right = sum(map(str.isdigit, turn["text"])), str(number + 2) in turn["text"]
        assert turn["reward"] == pytest.approx(0.5 * digits / 10 + right)
    assert {"reward", "reward/format_reward", "reward/accuracy_reward"} <= set(metrics.metric)
    assert not Path("trained").exists()
    cotrain(".", "export", "-o", "exported")
    assert json.loads(Path("exported/cotrain.json").read_text())["chat"]


@pytest.mark.slow
def test_a_gsm8k_job_in_verls_layout():
    Path("gsm8k").mkdir()
    for split in ("train", "test"):
        rows = [
            {
                "data_source": "openai/gsm8k",
                "prompt": [said("user", f"{row['question']} End with #### and the number.")],
                "ability": "math",
                "reward_model": {"style": "rule", "ground_truth": row["answer"].split("#### ")[1]},
                "extra_info": {"split": split, "index": index, **row},
            }
            for index, row in enumerate(shared_rows(f"gsm8k/{split}.jsonl")[:30])
        ]
        pd.DataFrame(rows).to_parquet(f"gsm8k/{split}.parquet")
    Path("reward.py").write_text(COMPUTE_SCORE)
    Path("last_number.py").write_text(LAST_NUMBER)
    turns, metrics = carried_over(FROM_VERL)
    for turn in turns:
        right = dict(turn["notes"])["reward/compute_score/acc"]
        assert turn["reward"] == pytest.approx(right - len(turn["text"]) / 1000)
    assert {"accuracy", "reward/compute_score"} <= set(metrics.metric)


@pytest.mark.slow
def test_sft_dpo_a_judge_and_a_reward_model_on_a_chat_model():
    def row(number):
        prompt = [said("user", f"Greet guest number {number}.")]
        pair = {"chosen": [said("assistant", "Welcome!")], "rejected": [said("assistant", "No.")]}
        return {"prompt": prompt, **pair}

    write_lines("pairs.jsonl", map(row, range(20)))
    taught = [
        said("user", "Hi"),
        said("assistant", "Hello."),
        said("user", "Bye"),
        said("assistant", "Bye."),
    ]
    write_lines("sft.jsonl", [{"messages": taught}] * 2)
    AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=1).save_pretrained("rm")
    (tokenizer := AutoTokenizer.from_pretrained(MODEL)).save_pretrained("rm")

    def verdict(body):
        return f"<verify>{['wrong', 'correct'][len(body['messages'][-1]['content']) % 2]}</verify>"

    with endpoint(verdict) as (url, seen):
        sft = {"data": "sft.jsonl", "steps": 1, "batch_size": 2}
        study = {
            "study": "chat",
            "data": {"source": "pairs.jsonl", "task": "open", "test_size": 2},
            "policy": {"model": MODEL, "lora": {}, "optimizer": {"learning_rate": 1e-4}},
            "arms": {
                "dpo": {"method": "dpo", "policy": {"sft": sft}},
                "judged": {
                    "method": "grpo",
                    "train": {"labels": "judge"},
                    "policies": {"judge": {"model": "big", "url": url}},
                    "rewards": {"generator": [{"model": "rm"}]},
                },
            },
        }
        Path("study.json").write_text(json.dumps(study))
        small = SMALL | {"roles.generator.max_new_tokens": 8}
        run(plan := make_plan(load_study([Path("study.json")], {"set": small})), through="evaluate")

    preferred, judged = (read_rows(f / "rollouts.parquet") for f in folders(plan, "train_round"))
    assert tokenizer.decode(preferred[0]["token_ids"]) == "Welcome!<|im_end|>"
    metrics = pd.read_csv(plan.folder / "tables" / "metrics.csv").query("split == 'test'")
    start, end = metrics.query("metric == 'method_margin'").value
    assert end > start
    assert seen
    turn, model = (
        judged[0],
        AutoModelForSequenceClassification.from_pretrained("rm", dtype="float32"),
    )
    whole = [said("user", turn["prompt"]), said("assistant", turn["text"])]
    expected = model(**tokenizer.apply_chat_template(whole, return_tensors="pt")).logits.item()
    assert dict(turn["notes"])["reward/rm"] == pytest.approx(expected, abs=1e-3)

    renderer = load_renderer(Weights(MODEL))
    (first, second, *_), _ = ready_made_examples(Path("sft.jsonl"), None, Prompt(""), [], renderer)
    assert (
        tokenizer.decode(second.ids)
        == tokenizer.apply_chat_template(taught, tokenize=False).strip()
    )
    for example, text in ((first, "Hello.<|im_end|>"), (second, "Bye.<|im_end|>")):
        assert tokenizer.decode([token for token in example.labels if token != NO_LOSS]) == text


FOLLOWED = runpy.run_path(str(ROOT / "config" / "cpu" / "instructions.py"))["followed"]


def test_the_instructions_studys_checks():
    kinds = [
        ("punctuation:no_comma", {}),
        ("change_case:english_lowercase", {}),
        ("startend:quotation", {}),
        ("keywords:existence", {"keywords": ["tea"]}),
        ("length_constraints:number_words", {"relation": "less than", "num_words": 7}),
    ]
    names, details = [[name] for name, _ in kinds], [[own] for _, own in kinds]
    for text, expected in [
        ('"our libraries serve green tea"', 1),
        ('Yes, "our library team likes it a lot"', 0),
        ('"library tea"', 0),
        ('"we all like green tea"', 0),
        ('"write about libraries and tea"', 0),
    ]:
        found = FOLLOWED(
            ["Write about libraries."] * 5, [text] * 5, names, details, ["libraries"] * 5
        )
        assert found == [expected] * 5
    mixed = [["other"], [*names[1], *names[2]]]
    assert FOLLOWED(["Go."] * 2, ["a b c d e"] * 2, mixed, [[{}], [{}] * 2]) == [None, 0.5]


def test_those_checks_read_ifeval():
    rows = shared_rows("ifeval/input_data.jsonl")
    kinds, details = ([row[name] for row in rows] for name in ("instruction_id_list", "kwargs"))
    rewards = FOLLOWED(["Go."] * len(rows), ["one two three four five"] * len(rows), kinds, details)
    alone = [
        reward
        for reward, own in zip(rewards, kinds, strict=True)
        if own == ["punctuation:no_comma"]
    ]
    assert (set(alone), None in rewards) == ({1}, True)
