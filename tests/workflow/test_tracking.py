"""Curves go on across rounds and restarts, with every point once."""

import json

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from cotrain.config.tracking import Wandb
from cotrain.store.parquet import read_rows
from cotrain.tracking.follower import catch_up
from cotrain.tracking.trackers import TensorBoard, WeightsAndBiases
from launch import cotrain
from studies import Killed, folders, keys, kill_after_checkpoint, plan_of, run

CHANGES = {"compute.checkpoint_seconds": 0}


def curve(folder, name):
    events = EventAccumulator(str(folder), size_guidance={"tensors": 0}).Reload().Tensors(name)
    return [(event.step, make_ndarray(event.tensor_proto).item()) for event in events]


def logged(plan, file, metric):
    rule = "train_round" if file == "steps" else "score_turns"
    rows = (row for folder in folders(plan, rule) for row in read_rows(folder / f"{file}.parquet"))
    return [row["value"] for row in rows if row["metric"] == metric]


def killed_and_grown(results, monkeypatch):
    """Yields the plan after a kill in round 1, and after that round."""
    plan = plan_of(results, CHANGES, only_arms=["grpo"], rounds=1)
    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(plan)
    yield plan
    run(plan, through="evaluate")
    yield plan


def test_tensorboard(tmp_path, results, monkeypatch):
    for plan in killed_and_grown(results, monkeypatch):
        catch_up(plan, tracker := TensorBoard(plan.folder))
        tracker.close()
        (folder,) = plan.folder.glob("tensorboard/grpo/*")
        assert len(curve(folder, "train/generator/reward")) in (2, 3)
    plan = plan_of(results, only_arms=["grpo"])
    run(plan, through="evaluate")
    overrides = ["only_arms=grpo", "tracking={tensorboard: true}"]
    assert "no jobs to run" in cotrain(tmp_path, "run", "smoke", "train", "--config", *overrides)
    assert list(plan.folder.glob("tensorboard/*/*")) == [folder]
    steps, values = zip(*curve(folder, "train/generator/reward"), strict=True)
    assert steps == (1, 2, 3, 4, 5, 6)
    assert values == pytest.approx(logged(plan, "steps", "reward"))
    steps, values = zip(*curve(folder, "validation/generator/tokens_mean"), strict=True)
    assert steps == (0, 3, 6)
    assert values[-1] == pytest.approx(logged(plan, "metrics", "tokens_mean")[-2])


def test_results_that_replace_others_get_a_run_of_their_own(results):
    def new_runs(plan):
        before = set(plan.folder.glob("tensorboard/*/*"))
        catch_up(plan, tracker := TensorBoard(plan.folder))
        tracker.close()
        return set(plan.folder.glob("tensorboard/*/*")) - before

    usual, brief = (
        plan_of(results, changes, only_arms=["grpo"], rounds=1)
        for changes in ({}, {"evaluation.max_new_tokens": 3})
    )
    run(usual, through="evaluate")
    assert len(new_runs(usual)) == 1
    run(brief, through="evaluate")
    (folder,) = new_runs(brief)
    assert curve(folder, "validation/generator/tokens_mean") == [(0, 3), (3, 3)]
    assert len(curve(folder, "train/generator/reward")) == 3
    assert not new_runs(usual) and not new_runs(brief)
    run(usual, rerun=keys(usual, "train_round"))
    (folder,) = new_runs(usual)
    assert [step for step, _ in curve(folder, "train/generator/reward")] == [1, 2, 3]


def test_weights_and_biases(tmp_path, results, monkeypatch):
    import wandb

    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb"))
    sent, log = [], wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda r, row: (sent.append((r.id, row)), log(r, row)))
    try:
        for plan in killed_and_grown(results, monkeypatch):
            catch_up(plan, tracker := WeightsAndBiases(plan.folder, Wandb()))
            tracker.close()
    finally:
        wandb.teardown()
    (identity,) = {name for name, _ in sent}
    rewards = [
        (r["step"], r["train/generator/reward"]) for _, r in sent if "train/" in json.dumps(r)
    ]
    assert rewards == list(enumerate(logged(plan, "steps", "reward"), 1))
    files = list(plan.folder.glob(f"wandb/offline-run-*/run-{identity}.wandb"))
    assert any(b"validation/generator/accuracy" in file.read_bytes() for file in files)
