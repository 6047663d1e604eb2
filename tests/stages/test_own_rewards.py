"""An arm's own rewards in rounds and in the tables, and the files that they come from."""

import json
import sys
import traceback
from pathlib import Path

import pandas as pd
import pytest
import torch
from scipy.stats import ttest_rel
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from cotrain.core.rewards import is_reward
from cotrain.errors import UserError
from cotrain.pipeline.preflight import check_dry_run
from cotrain.pipeline.reconcile import reconcile
from cotrain.pipeline.user_files import without_training
from cotrain.runtime.context import Context
from cotrain.stages import score_turns
from cotrain.store.parquet import read_rows, write_rows
from studies import folders, keys, plan_of, run

REWARDS = """
from helper import SCALE

def brevity(completions, completion_ids, limit, **kwargs):
    return [SCALE * (most - len(ids)) for ids, most in zip(completion_ids, limit)]

async def ones(prompts, completions, kind, **kwargs):
    return [text.count("1") if own == "odd" else None for text, own in zip(completions, kind)]

def anneal(completions, trainer_state):
    return [trainer_state.global_step / trainer_state.max_steps] * len(completions)

def typo(problem, response):
    return problem.columns["limt"]

def single(completion):
    return 0
"""
ROWS = [
    {"prompt": f"a: {a} + {b} b: - {c}", "limit": 10 + c, "kind": ["even", "odd"][c]}
    for a in range(5)
    for b in range(5)
    for c in range(2)
]
BREVITY = {"function": "code/rewards.py:brevity", "weight": 0.5}
ONES = {"function": "code/rewards.py:ones", "name": "digits"}


@pytest.fixture
def planned(tmp_path, monkeypatch, model_folder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for folder, scale in (("code", 1), ("other", -1)):
        Path(folder).mkdir()
        Path(folder, "rewards.py").write_text(REWARDS)
        Path(folder, "helper.py").write_text(f"SCALE = {scale}\n")
    Path("rows.json").write_text(json.dumps(ROWS))

    def planned(changes=None, source="rows.json", method="grpo", rounds=1, **rewards):
        arms = {
            name: {"method": method, "rewards": {"generator": own}} for name, own in rewards.items()
        }
        data, policy = {"source": source, "task": "open"}, {"model": str(model_folder)}
        changes = {"policy.optimizer.learning_rate": 3e-3} | (changes or {})
        return plan_of("results", changes, data=data, policy=policy, arms=arms, rounds=rounds)

    return planned


def table(plan, name):
    return pd.read_csv(plan.folder / "tables" / f"{name}.csv")


def test_each_reward_is_trained_on_logged_and_evaluated(planned):
    plan = planned(a=[BREVITY, ONES], b=[BREVITY | {"function": "other/rewards.py:brevity"}, ONES])
    run(plan, through="evaluate")
    limits = {row["prompt"]: row["limit"] for row in ROWS}

    def expected(prompt, text, ids, scale=1):
        odd = text.count("1") if limits[prompt] == 11 else None
        return scale * (limits[prompt] - len(ids)), odd

    for scale, folder in zip((1, -1), folders(plan, "train_round"), strict=True):
        for row in read_rows(folder / "rollouts.parquet"):
            short, odd = expected(row["prompt"], row["text"], row["token_ids"], scale)
            assert row["reward"] == 0.5 * short + (odd or 0)
            notes = dict(row["notes"])
            assert (notes["reward/brevity"], notes.get("reward/digits")) == (short, odd)
    assert {"reward/brevity", "reward/digits"} <= set(table(plan, "training").metric)

    sums = []
    for snapshot in plan.snapshots[:2]:
        said, graded = (
            read_rows(plan.path(refs["rows-test"] / "responses.parquet"))
            for refs in (snapshot.generations, snapshot.scores)
        )
        parts = [
            expected(grade["question"], row["text"], row["spoken"][0]["token_ids"])
            for row, grade in zip(said, graded, strict=True)
            if row["kind"] == "greedy"
        ]
        found = table(plan, "metrics").query(
            f"arm == 'a' and split == 'test' and round == {snapshot.round}"
        )
        found, parts = found.set_index("metric"), pd.DataFrame(parts, dtype=float)
        sums.append(0.5 * parts[0] + parts[1].fillna(0))
        assert found.value["reward"] == pytest.approx(sums[-1].mean())
        assert found.value["reward/brevity"] == pytest.approx(parts[0].mean())
        assert found.value["reward/digits"] == pytest.approx(parts[1].mean())
        assert found.n["reward/digits"] == parts[1].count() < found.n["reward"]
        assert "accuracy" not in found.index

    compared = table(plan, "comparisons").query(
        "arm == 'a' and split == 'test' and basis == 'steps'"
    )
    (gain,) = compared.query("baseline == 'start' and metric == 'reward'").itertuples()
    low, high = ttest_rel(*sums[::-1]).confidence_interval()  # so few problems may widen it
    assert gain.delta == pytest.approx((low + high) / 2)
    assert gain.low <= low + 1e-9 and high - 1e-9 <= gain.high <= high + 1
    # The other arm's `brevity` has another helper, and so another meaning.
    assert set(filter(is_reward, compared.query("baseline == 'b'").metric)) == {
        "reward/digits",
        "sampled_reward/digits",
    }
    assert "greedy reward" in " ".join(table(plan, "findings").text)


def test_a_claim_needs_both_arms_to_compute_its_reward_alike(planned):
    def claiming(metric):
        claims = {"claims": [{"arm": "a", "baseline": "b", "metric": metric}]}
        return planned(claims, a=[BREVITY, ONES], b=[ONES])

    assert keys(claiming("reward/digits"), "collect_tables")
    with pytest.raises(UserError, match="compute reward differently"):
        claiming("reward")


def test_keys_follow_the_neighbours_and_the_horizon_and_not_the_folder(planned):
    def first(**more):
        return keys(planned(**more), "train_round")[0]

    before = first(a=[BREVITY])
    assert first(a=[BREVITY], rounds=2) == before
    Path("code/pandas").mkdir()
    Path("code/rewards.py").write_text(f"import pandas\n{REWARDS}")
    before = first(a=[BREVITY])
    Path("code/pandas/notes.py").touch()  # the installed package is imported in its place
    Path("code").rename("moved")
    assert first(a=[BREVITY | {"function": "moved/rewards.py:brevity"}], rounds=1) == before
    Path("moved/helper.py").write_text("SCALE = 2\n")
    assert first(a=[BREVITY | {"function": "moved/rewards.py:brevity"}]) != before


def test_a_reward_may_go_by_the_runs_progress(planned):
    Path("code/mine.py").write_text("from rewards import anneal\n")
    run(plan := planned(a="code/mine.py:anneal", rounds=2), through="evaluate")
    trained = table(plan, "training").query("metric == 'reward/anneal'").value
    assert list(trained) == pytest.approx([step / 6 for step in range(6)])
    held_out = table(plan, "metrics").query("metric == 'reward' and split == 'validation'").value
    assert list(held_out) == [0, 0.5, 1]


def test_a_new_reward_scores_the_stored_responses_also_those_without_token_ids(planned):
    run(plan := planned(method="sft", a=[ONES]), through="evaluate")
    plan = planned(method="sft", a=[BREVITY])
    assert {job.rule for job in reconcile(plan)} == {
        "score_turns",
        "collect_tables",
        "render_report",
    }
    Path("own.py").write_text("def size(problem, response): return len(response)")
    for file in (folder / "responses.parquet" for folder in folders(plan, "generate_turns")):
        rows = [{k: v for k, v in row.items() if k != "spoken"} for row in read_rows(file)]
        write_rows(file, rows)

    def score(plan):
        job = plan.jobs[keys(plan, "score_turns")[0]]
        (context := Context(plan, job.key)).entry.folder.mkdir(parents=True)
        score_turns.run(job.spec(), context)
        return read_rows(context.output("responses.parquet"))

    for row in score(planned(method="sft", a="own.py:size")):
        assert json.loads(row["rewards"])["generator"]["reward"] == len(row["text"])
    with pytest.raises(UserError, match="cotrain rerun generate"):
        score(plan)


def test_a_traceback_shows_the_users_file_and_line(planned):
    with pytest.raises(KeyError) as caught:
        run(planned(a="code/rewards.py:typo"))
    last = traceback.extract_tb(caught.tb)[-1]
    assert (Path(last.filename), last.lineno) == (Path("code/rewards.py").absolute(), 14)
    assert last.line == 'return problem.columns["limt"]'


@pytest.mark.parametrize(
    ("reward", "changes", "rows", "named"),
    [
        ("code/rewards.py:single", {}, ROWS, r"rewards.generator: single: .*\(completion\)"),
        ("code/rewards.py:SCALE", {}, ROWS, "must be a function or an object that can be called"),
        ("code/rewards.py:gone", {}, ROWS, "defines no function 'gone'"),
        ("no_such.module:f", {}, ROWS, "No module named 'no_such'"),
        ([BREVITY, BREVITY], {}, ROWS, "two rewards are called 'brevity'"),
        ([{"weight": 1}], {}, ROWS, "either a function or a model"),
        ([BREVITY | {"wieght": 1}], {}, ROWS, "did you mean 'weight'"),
        ([BREVITY], {}, [{"prompt": "q", "limits": 1}], "'limit', which is no column.*'limits'"),
        ([ONES], {"roles.generator.prompt": "{question} {knd}"}, ROWS, "{knd} is no .*'kind'"),
        ([ONES], {}, [{"prompt": [{"role": "user"}]}], "bad.json, row 1: message 1 in 'prompt'"),
    ],
)
def test_a_dry_run_refuses_by_name(planned, reward, changes, rows, named):
    Path("bad.json").write_text(json.dumps(rows))

    def dry_run():
        plan = planned(changes, "bad.json", a=reward)
        check_dry_run(plan, list(plan.jobs.values()))

    with pytest.raises(UserError, match=named):
        dry_run()
    assert not Path("results/store/prepare_data").exists()


def test_a_prompt_fills_in_further_columns_and_never_the_answer(planned):
    Path("gold.json").write_text(json.dumps([row | {"answer": "SECRET"} for row in ROWS]))
    prompt = {"roles.generator.prompt": r"{question} {limit} {answer} \frac{ab}{cd}"}
    run(plan := planned(prompt, "gold.json", a=[BREVITY]))
    for row in read_rows(folders(plan, "train_round")[0] / "rollouts.parquet"):
        assert row["prompt"].endswith(
            (r" 10 {answer} \frac{ab}{cd}", r" 11 {answer} \frac{ab}{cd}")
        )


SCRIPT = """import re
from nowhere import GRPOTrainer, load_dataset
TAGS = {}
TAGS["a"] = re.compile("a")
dataset = load_dataset("x")
dataset = dataset.map(
    len
)
def unused(): ...
def reward(completions):
    return [bool(TAGS["a"].match(text)) for text in completions]
trainer = GRPOTrainer(reward, dataset)
trainer.train()
"""


def test_a_training_script_is_cut_down_to_its_reward():
    lines = without_training(SCRIPT, "reward").splitlines()
    assert [number for number, line in enumerate(lines, 1) if line] == [1, 3, 4, 10, 11]
    assert all(line in ("", whole) for line, whole in zip(lines, SCRIPT.splitlines(), strict=False))
    assert without_training(REWARDS, "ones") == REWARDS


@pytest.mark.parametrize("labels", [1, 2])
def test_a_reward_model_scores_what_transformers_does(planned, model_folder, labels):
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(model_folder, num_labels=labels)
    tokenizer = AutoTokenizer.from_pretrained(model_folder)
    model.save_pretrained("judge")
    tokenizer.save_pretrained("judge")
    reward = {"model": "judge"} | ({"label": "LABEL_1"} if labels == 2 else {})
    run(plan := planned(a=[reward]), through="evaluate")
    for row in read_rows(folders(plan, "train_round")[0] / "rollouts.parquet"):
        ids = tokenizer(row["prompt"] + row["text"], add_special_tokens=False, return_tensors="pt")
        logits = model(ids["input_ids"]).logits[0]
        expected = logits[0] if labels == 1 else logits.softmax(-1)[1]
        assert row["reward"] == pytest.approx(expected.item(), abs=1e-5)
    assert "reward/judge" in set(table(plan, "metrics").metric)
    wrong = {"model": str(model_folder)} if labels == 1 else {"model": "judge"}
    with pytest.raises(UserError, match="is no reward model" if labels == 1 else "set `label`"):
        run(planned(a=[wrong]))
