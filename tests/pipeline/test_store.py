import json
import os
import shutil
import subprocess
import sys
import threading

import pytest

from cotrain.errors import UserError
from cotrain.pipeline.links import link_runs
from cotrain.pipeline.rerun import Rerun
from cotrain.pipeline.retries import RetryPolicy
from cotrain.stages import train_sft
from cotrain.store.atomic import atomic, write_json
from cotrain.store.entry import Entry
from cotrain.store.lock import exclusive
from studies import Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run


def grpo(results, rounds=2, **changes):
    return plan_of(
        results, {"compute.checkpoint_seconds": 0} | changes, rounds=rounds, only_arms="grpo"
    )


def ids(plan):
    return [plan.entry(key).record().id for key in keys(plan, "train_round")]


def make_sft_unrepeatable(monkeypatch):
    """As it is on a GPU."""
    recipe = train_sft.Recipe
    monkeypatch.setattr(train_sft, "Recipe", lambda **given: recipe(**given | {"seed": 1}))


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_a_crash_in_mid_write_leaves_nothing(tmp_path, kind):
    with pytest.raises(Killed), atomic(tmp_path / "result") as scratch:
        scratch.touch() if kind == "file" else scratch.mkdir()
        assert not (tmp_path / "result").exists()
        raise Killed
    assert not list(tmp_path.iterdir())


def test_changing_a_setting_and_back_retrains_nothing(results):
    link = results / "smoke" / "runs" / "grpo" / "seed-0" / "round-2" / "training"
    for changes, jobs in (({}, 2), ({"train.loss.kl": 0.5}, 2), ({}, 0)):
        plan = grpo(results, **changes)
        link_runs(plan)
        assert len(run(plan)) == jobs
        assert link.resolve() == folders(plan, "train_round")[-1]


def test_optimiser_state_is_kept_for_the_latest_two_rounds_and_weights_for_all(results):
    plan = grpo(results, rounds=4)
    run(plan)
    rounds = folders(plan, "train_round")
    assert [len(list(folder.rglob("state-*.safetensors"))) for folder in rounds] == [0, 0, 1, 1]
    assert all((folder / "policies/shared/model.safetensors").exists() for folder in rounds)


@pytest.mark.parametrize(
    "damage", [shutil.rmtree, lambda f: os.truncate(f / "rollouts.parquet", 9)]
)
def test_a_lost_round_is_recomputed_from_the_nearest_optimiser_state(results, damage):
    plan = grpo(results, rounds=4)
    run(plan)
    before, expected = ids(plan), digests(plan, "train_round")
    damage(folders(plan, "train_round")[1])
    run(plan)
    assert [old == new for old, new in zip(before, ids(plan), strict=True)] == [
        False,
        False,
        True,
        True,
    ]
    assert digests(plan, "train_round") == expected


def test_rounds_from_replaced_sft_weights_are_recomputed(results, monkeypatch):
    plan = grpo(results)
    run(plan)
    before = digests(plan, "train_round")
    make_sft_unrepeatable(monkeypatch)
    run(plan, through="sft", rerun=keys(plan, "train_sft"))
    assert len(run(plan)) == 2
    assert set(digests(plan, "train_round")).isdisjoint(before)
    assert len(list(results.glob("store/superseded/train_round/*/policies"))) == 2


def test_a_checkpoint_from_replaced_sft_weights_is_not_resumed(results, monkeypatch):
    plan = grpo(results, rounds=1)
    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(plan)
    make_sft_unrepeatable(monkeypatch)
    run(plan, rerun=keys(plan, "train_sft"))
    assert "resuming" not in plan.entry(keys(plan, "train_round")[0]).log.read_text()


def test_an_entry_from_a_newer_version_is_left_alone(results):
    plan = grpo(results)
    record = folders(plan, "train_sft")[0] / "entry.json"
    write_json(record, json.loads(record.read_text()) | {"format": 99})
    with pytest.raises(UserError, match="newer cotrain"):
        run(plan)


@pytest.mark.parametrize(
    ("selection", "count"),
    [
        ({"stage": "data"}, 2),
        ({"stage": "sft", "arm": "grpo"}, 2),
        ({"stage": "train"}, 4),
        ({"stage": "train", "round": 2}, 2),
        ({"stage": "generate", "arm": "grpo", "round": 1}, 1),
        ({"stage": "evaluate", "arm": "grpo", "seed": 0}, 5 + 1),
        ({"stage": "report"}, 1),
    ],
)
def test_what_rerun_selects(tmp_path, selection, count):
    assert len(Rerun(**selection).keys(plan_of(tmp_path))) == count


def test_retries_count_only_attempts_without_progress(tmp_path):
    entry = Entry(tmp_path, "train_round", "key")
    policy = RetryPolicy([entry])
    for position in range(50):
        write_json(entry.progress, position)
        assert policy.after_failure([entry], allowed=2)
    assert [policy.after_failure([entry], allowed=2) for _ in range(3)] == [True, True, False]


HOLDER = """
import pathlib, socket, sys, time
if sys.argv[2]:
    socket.gethostname = lambda: sys.argv[2]
from cotrain.store.lock import exclusive
with exclusive(pathlib.Path(sys.argv[1]), 3):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.mark.parametrize("node", ["", "another-node"])
def test_a_writer_waits_for_a_live_lock_and_takes_a_dead_one(tmp_path, node):
    lock, taken = tmp_path / "entry.lock", threading.Event()

    def take():
        with exclusive(lock, 3):
            taken.set()

    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, lock, node], stdout=subprocess.PIPE
    ) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            assert node in lock.read_text()
            threading.Thread(target=take, daemon=True).start()
            assert not taken.wait(4.5)  # longer than the lease, which its holder keeps renewing
        finally:
            holder.kill()
    assert taken.wait(60)
