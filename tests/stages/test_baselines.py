"""Minibatches, dynamic sampling, DPO, top-p and a test set's own settings, in real rounds."""

import json

import pandas as pd
import pytest
import torch
import yaml
from transformers import TopKLogitsWarper, TopPLogitsWarper

from cotrain.engines.sampling.choice import truncate
from cotrain.errors import UserError
from cotrain.pipeline.reconcile import reconcile
from cotrain.store.parquet import read_rows
from manual import code_blocks
from studies import Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run

PAGE = yaml.safe_load(code_blocks("baselines.md", "yaml")[0])
REFILLED = {"minibatches": 4, "dynamic_sampling": True, "max_refills": 2}


def logged(plan, name="steps"):
    files = (folder / f"{name}.parquet" for folder in folders(plan, "train_round"))
    return pd.DataFrame([row for file in files for row in read_rows(file)])


def by_step(plan, role="generator"):
    steps = logged(plan)
    return steps[steps.role == role].pivot(index="step", columns="metric", values="value")


@pytest.mark.parametrize("arm", [PAGE["arms"]["dapo"], {"method": "prime"}], ids=["dapo", "prime"])
def test_minibatches_and_refills_are_bounded_counted_and_resume_exactly(results, monkeypatch, arm):
    changes = {f"train.{name}": value for name, value in REFILLED.items()}
    plan = plan_of(results, changes | {"compute.checkpoint_seconds": 0}, arms={"a": arm})
    run(plan)
    steps, turns = by_step(plan), logged(plan, "rollouts").query("role == 'generator'")
    credited = turns[turns.advantages.notna()].groupby("step").problem_id.nunique()
    assert 0 < steps.refills.max() <= 2
    assert ((steps.problems_kept == 4) | (steps.refills == 2)).all()
    assert list(steps.problems_played) == list(turns.groupby("step").problem_id.nunique())
    assert list(steps.problems_played * 4) == list(turns.groupby("step").size())
    assert list(credited) == list(steps.problems_kept[steps.problems_kept > 0])
    assert (steps.with_advantage[steps.problems_kept > 0] > 0).all()
    assert steps.updates.max() == 4
    assert arm["method"] != "prime" or by_step(plan, "scorer").updates.max() == 4
    counts = json.loads((folders(plan, "train_round")[-1] / "counts.json").read_text())
    assert counts["generated_tokens"] == turns.token_ids.map(len).sum()

    expected = digests(plan, "train_round")
    kill_after_checkpoint(monkeypatch, 5)
    with pytest.raises(Killed):
        run(plan, rerun=keys(plan, "train_round"))
    run(plan, rerun=keys(plan, "train_round")[1:])
    assert "resuming after step 2" in plan.entry(keys(plan, "train_round")[1]).log.read_text()
    assert digests(plan, "train_round") == expected


@pytest.mark.parametrize("method", ["grpo", "cooper"])
def test_the_overlong_penalty_reaches_the_generators_rewards(results, method):
    arm = {"method": method, "train": {"overlong_buffer": 10, "overlong_penalty": 2}}
    run(plan := plan_of(results, {"train.steps_per_round": 1}, arms={"a": arm}, rounds=1))
    for turn in logged(plan, "rollouts").query("role == 'generator'").itertuples():
        assert dict(turn.rewards)["overlong"] == -2 * max(len(turn.token_ids) - 10, 0) / 10
        assert len(turn.rewards) > 1


def test_a_step_without_any_signal_gives_up_and_changes_nothing(results):
    arm = {"method": "grpo", "options": {"rewards": {"right": 1, "block": 0}}, "train": REFILLED}
    plan = plan_of(
        results,
        {"roles.generator.max_new_tokens": 1, "policy.sft": None},
        arms={"a": arm},
        rounds=1,
    )
    run(plan)
    steps = by_step(plan)
    assert set(zip(steps.refills, steps.problems_played, steps.problems_kept, strict=True)) == {
        (2, 12, 0)
    }
    assert "grad_norm" not in steps


@pytest.mark.parametrize(
    ("arm", "named"),
    [
        ({"method": "tango", "train": {"dynamic_sampling": True}}, "chooses its own problems"),
        ({"method": "spin", "train": {"dynamic_sampling": True}}, "no samples' rewards"),
        ({"method": "cooper", "train": {"dynamic_sampling": True}}, "rewards only after play"),
        ({"method": "grpo", "train": {"minibatches": 17}}, "only 16 samples"),
        ({"method": "grpo", "train": {"overlong_buffer": 21}}, "exceeds max_new_tokens"),
        ({"method": "grpo", "roles": {"generator": {"top_p": 0.9}}}, "top_p: this role learns"),
        ({"method": "grpo", "train": {"labels": "none"}}, "give the arm `rewards`"),
        ({"method": "prime", "train": {"labels": "none"}}, "cannot learn from 'none'"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(tmp_path, arm, named):
    with pytest.raises(UserError, match=named):
        plan_of(tmp_path, arms={"a": arm})


@pytest.fixture
def on_file(tmp_path, model_folder):
    def plan(rows, changes=None, task="questions", **top):
        (file := tmp_path / "rows.json").write_text(json.dumps(rows))
        data, policy = {"source": str(file), "task": task}, {"model": str(model_folder)}
        top = {"data": data, "policy": policy, "arms": {"a": {"method": "grpo"}}} | top
        return plan_of(tmp_path / "results", changes, **top)

    return plan


SUMS = [f"a: {a} + {b} b: - {c}" for a in range(5) for b in range(5) for c in range(2)]


@pytest.mark.parametrize(("p", "sign"), [(1, 1), (0.1, -1)])
def test_dpo_learns_what_its_labels_say_against_one_reference(on_file, p, sign):
    rows = [{"prompt": text, "chosen": " ok 1", "rejected": " is 2", "p": p} for text in SUMS]
    changes = {"policy.optimizer.learning_rate": 1e-3, "train.minibatches": 2}
    plan = on_file(rows, changes, "open", arms={"a": {"method": "dpo"}})
    run(plan, through="evaluate")
    loss = by_step(plan).logistic_loss
    assert loss[4] < 0.4 < loss[1]  # with a new reference, round 2 would begin at log 2
    metrics = pd.read_csv(plan.folder / "tables" / "metrics.csv")
    start, end = metrics.query("split == 'test' and metric == 'method_margin'").value
    assert end > start + 1
    texts = logged(plan, "rollouts").query("step == 1")
    assert sign * texts.advantages.iloc[0][0] > 0
    assert set(metrics.generated_tokens) == {0}


def test_dpo_puts_no_maths_prompt_around_pairs_without_answers(on_file):
    rows = [{"prompt": text, "chosen": "1", "rejected": "2"} for text in SUMS]
    with pytest.raises(UserError, match=r"set `data\.task: open`"):
        run(on_file(rows, arms={"a": {"method": "dpo"}}), "data")


def test_dpo_without_pairs_stops_with_the_data(on_file):
    with pytest.raises(UserError, match="no preference pair"):
        run(
            on_file([{"prompt": t} for t in SUMS], None, "open", arms={"a": {"method": "dpo"}}),
            "data",
        )


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 0.6), (5, 1), (9, 0.8), (0, 1e-9), (999, 1)])
def test_top_k_and_top_p_keep_the_tokens_that_transformers_keeps(top_k, top_p):
    logits = 2 * torch.randn(20, 50, generator=torch.Generator().manual_seed(0))
    expected = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(top_k or 50)(None, logits / 0.7))
    for row in logits:
        truncate(row, 0.7, top_k, top_p)
    assert torch.equal(logits.isfinite(), expected.isfinite())


def test_a_test_set_has_its_own_samples_and_rounds_and_reruns_nothing_else(on_file, tmp_path):
    rows = [{"question": text, "answer": "1"} for text in SUMS]
    (tmp_path / "hard.csv").write_text("question,answer\na: 4 - 4,0\na: 4 - 3,1\n")
    hard = {"source": str(tmp_path / "hard.csv")}
    run(on_file(rows, {"evaluation.datasets.hard": hard}), through="evaluate")
    own = {"samples": 5, "temperature": 3, "top_k": 1, "rounds": [1, "last"]}
    plan = on_file(rows, {"evaluation.datasets.hard": hard | own})
    due = [job.label for job in reconcile(plan) if job.rule in ("generate_turns", "train_round")]
    assert due == [f"a seed 0 round {number} on hard test" for number in (1, 2)]
    run(plan, through="evaluate")
    responses = read_rows(
        plan.path(plan.snapshots[1].generations["hard-test"] / "responses.parquet")
    )
    assert len(responses) == 2 * 6
    assert len({(row["problem_id"], row["text"]) for row in responses}) == 2  # all are greedy
    with pytest.raises(UserError, match="ends before all of them"):
        on_file(rows, {"evaluation.datasets.hard": hard | {"rounds": [3]}})


def test_results_are_also_given_by_data_source(on_file):
    rows = [
        {"prompt": text, "data_source": f"lab/{n % 2}", "reward_model": {"ground_truth": "1"}}
        for n, text in enumerate(SUMS)
    ]
    run(plan := on_file(rows, rounds=0), through="evaluate")
    metrics = pd.read_csv(plan.folder / "tables" / "metrics.csv").query("metric == 'accuracy'")
    sizes = metrics[metrics.split == "test"].set_index("dataset").n
    assert sizes["rows"] == sizes["rows/lab/0"] + sizes["rows/lab/1"] == 10
