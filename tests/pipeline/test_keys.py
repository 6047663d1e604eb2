"""Which work a change of settings causes."""

from collections import Counter

import huggingface_hub
import pytest

from cotrain.errors import UserError
from cotrain.pipeline.plan import Plan
from cotrain.store import digests
from studies import keys, plan_of

TRAINING = {"prepare_data", "pretrain", "write_critiques", "train_sft", "train_round"}


def new_work(folder, changes):
    before, after = plan_of(folder), plan_of(folder, changes)
    rules = (job.rule for key, job in after.jobs.items() if key not in before.jobs)
    return Counter(rule for rule in rules if rule in TRAINING)


@pytest.mark.parametrize(
    "changes",
    [
        {"evaluation": {"samples": 7, "temperature": 0.5, "max_new_tokens": 9, "test_problems": 2}},
        {"compute": {"micro_batch": 1, "sampling_batch": 1, "gradient_checkpointing": True}},
        {"resources.train_round": {"threads": 8, "gpu": 4}},
        {"study": "renamed", "results_dir": "elsewhere"},
        {"arms.again": {"method": "grpo"}, "arms.control": {"method": "sft"}},
        {"rounds": 1, "only_arms": ["grpo"]},
        {"train.loss.kl": 0.01, "train.temperature": 1, "arms.grpo.options.rewards.right": 100},
    ],
)
def test_these_retrain_nothing(tmp_path, monkeypatch, changes):
    monkeypatch.chdir(tmp_path)
    assert new_work(tmp_path, changes) == {}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rounds": 3}, {"train_round": 2}),
        ({"seeds": [0, 1]}, {"train_round": 4}),
        ({"arms.new": {"method": "selfplay-1to1"}}, {"train_round": 2}),
        ({"roles.evaluator.max_new_tokens": 9}, {"train_round": 2}),
        ({"arms.grpo.options.rewards.block": 1}, {"train_round": 2}),
        ({"policy.optimizer.learning_rate": 0.1}, {"train_round": 4}),
        ({"policy.sft.steps": 5}, {"train_sft": 1, "train_round": 4}),
        (
            {"seeds": [0, 1], "policy.sft.per_seed": True},
            {"write_critiques": 1, "train_sft": 1, "train_round": 4},
        ),
    ],
)
def test_these_train_only_what_is_new(tmp_path, changes, expected):
    assert new_work(tmp_path, changes) == expected


def test_upgrading_retrains_nothing(tmp_path):
    """If this fails, users' stored results would be recomputed. That needs a reason."""
    _, grpo, _, selfplay = keys(plan_of(tmp_path), "train_round")
    assert (grpo, selfplay) == ("5337efc6dcbbd9a8c73f", "e2625159ce1738cc06d2")


def test_a_file_counts_by_its_content_and_must_not_change_under_a_queued_job(tmp_path):
    def plan_for(name, content):
        (tmp_path / name).write_text(content)
        return plan_of(
            tmp_path, {"data.source": str(tmp_path / name), "policy.model": "owner/name"}
        )

    first, moved = plan_for("a.csv", "question\n1"), plan_for("b.csv", "question\n1")
    assert keys(first, "train_round") == keys(moved, "train_round")
    assert keys(first, "train_round") != keys(plan_for("a.csv", "question\n2"), "train_round")
    frozen = Plan.thaw(first.freeze())
    with pytest.raises(UserError, match=r"a\.csv changed after the run started"):
        frozen.path(frozen.jobs[keys(frozen, "prepare_data")[0]].spec().files["source"])


def test_a_queued_report_keeps_the_notebook_it_was_planned_with(tmp_path):
    (tmp_path / "mine.ipynb").write_text('{"cells": []}')
    plan = plan_of(tmp_path, {"report.notebooks": [str(tmp_path / "mine.ipynb")]})
    (tmp_path / "mine.ipynb").write_text("half saved")
    plan = Plan.thaw(plan.freeze())
    ((_, notebook),) = plan.jobs[keys(plan, "render_report")[0]].spec().notebooks
    assert plan.path(notebook).read_text() == '{"cells": []}'


def test_a_large_input_is_hashed_once(tmp_path, monkeypatch):
    large, hashed, original = tmp_path / "large", [], digests.file_digest
    monkeypatch.setattr(digests, "file_digest", lambda path: hashed.append(path) or original(path))
    large.write_bytes(bytes(digests.LARGE_FILE_BYTES))
    first = [digests.input_digest(large, tmp_path / "memo") for _ in range(2)]
    large.write_bytes(bytes(digests.LARGE_FILE_BYTES + 1))
    assert digests.input_digest(large, tmp_path / "memo") != first[0] == first[1]
    assert len(hashed) == 2


def test_a_hub_model_keeps_the_commit_that_the_store_first_saw(tmp_path, monkeypatch):
    pushes = iter(["first", "second"])
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: f"{next(pushes)}/file")
    plans = [
        plan_of(tmp_path, {"policy.model": "owner/name", "policy.sft": None}) for _ in range(2)
    ]
    weights = [plan.weights(plan.snapshots[0].policies["shared"]) for plan in plans]
    assert [found.revision for found in weights] == ["first", "first"]


def test_the_verifiers_phases_do_not_retrain_an_arm_whose_verifier_is_frozen(tmp_path):
    arm = {"method": "tango", "policies": {"evaluator": {"frozen": True}}}
    plans = [
        plan_of(tmp_path, arms={"a": arm | {"options": options}})
        for options in ({}, {"warmup_steps": 1, "generator_steps": 5, "verifier_steps": 2})
    ]
    assert keys(plans[0], "train_round") == keys(plans[1], "train_round")
