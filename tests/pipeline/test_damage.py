"""A job that finds a stored file damaged warns, and goes on from the last good point."""

import logging
import os
import shutil

import pytest
from huggingface_hub import constants

from cotrain.errors import UserError
from cotrain.pipeline import reconcile as reconciling
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.reconcile import reconcile
from cotrain.runtime import shards
from cotrain.runtime.runner import run_job
from cotrain.store import checksums
from cotrain.store import digests as hashing
from cotrain.store.hub import pinned_commit
from cotrain.store.lock import exclusive
from studies import Killed, digests, keys, kill_after_checkpoint, plan_of, run

TANGO = {"method": "tango", "options": {"warmup_steps": 0}}
STEPS = 4  # of a round: three of the generator, and one of the evaluator
CHECKPOINT = "work/checkpoint-*"


def tango(results):
    return plan_of(results, {"compute.checkpoint_seconds": 0}, arms={"a": TANGO})


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


def empty(path):
    os.truncate(path, 0)


def flip(path):
    """One bit, in the data of a Parquet file's first column or of the last tensor."""
    content = bytearray(path.read_bytes())
    content[30 if path.suffix == ".parquet" else -2] ^= 1
    path.write_bytes(content)


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("cotrain"), "handlers", [caplog.handler])
    return lambda: " ".join(r.getMessage() for r in caplog.records if r.levelname == "WARNING")


@pytest.fixture(scope="module")
def _killed(tmp_path_factory, _started_store):
    results, calm = tmp_path_factory.mktemp("killed"), tmp_path_factory.mktemp("calm")
    shutil.copytree(_started_store, results / "store")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        kill_after_checkpoint(patch, STEPS + 2)
        run(tango(results))
    shutil.copytree(results / "store", calm / "store")
    run(tango(calm))
    return results / "store", digests(tango(calm), "train_round")


@pytest.fixture
def killed(tmp_path, _killed):
    """A plan whose second round was killed, its two rounds' entries, and their proper digests."""
    shutil.copytree(_killed[0], tmp_path / "store")
    plan = tango(tmp_path)
    return plan, *map(plan.entry, keys(plan, "train_round")), _killed[1]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        (f"{CHECKPOINT}/policies/generator/*.safetensors", halve),
        (f"{CHECKPOINT}/policies/evaluator/*.safetensors", flip),
        (f"{CHECKPOINT}/policies/generator/*.safetensors", os.remove),
        (f"{CHECKPOINT}/position.json", halve),
        (f"{CHECKPOINT}/method.json", empty),
        (f"{CHECKPOINT}/checksums.json", halve),
        ("work/inputs.json", halve),
        (f"work/rollouts-{STEPS + 1}.parquet", halve),
        (f"work/rollouts-{STEPS + 2}.parquet", flip),
        (f"work/steps-{STEPS + 2}.parquet", os.remove),
    ],
)
def test_damaged_work_costs_that_round_and_no_more(killed, warnings, pattern, damage):
    plan, _, second, expected = killed
    damage(next(second.folder.glob(pattern)))
    assert [job.key for job in run(plan)] == [second.key]
    assert digests(plan, "train_round") == expected
    assert "is damaged" in warnings()


@pytest.mark.parametrize("pattern", ["policies/generator/*.safetensors", "method.json"])
def test_a_checkpoint_without_checksums_shows_truncation_too(killed, pattern):
    plan, _, second, expected = killed
    next(second.folder.glob(f"{CHECKPOINT}/checksums.json")).unlink()
    halve(next(second.folder.glob(f"{CHECKPOINT}/{pattern}")))
    run(plan)
    assert digests(plan, "train_round") == expected


@pytest.mark.parametrize("pattern", ["policies/generator/*.safetensors", "*.json"])
@pytest.mark.parametrize("damage", [halve, flip])
def test_a_round_with_a_damaged_state_is_recomputed(killed, warnings, pattern, damage):
    plan, first, second, expected = killed
    shutil.rmtree(second.folder)
    damage(max(first.state.glob(pattern)))
    assert [job.key for job in run(plan)] == [first.key, second.key]
    assert digests(plan, "train_round") == expected
    assert "is damaged" in warnings()


def test_changed_bytes_in_a_large_state_are_found_by_the_job(killed, monkeypatch):
    plan, first, second, expected = killed
    monkeypatch.setattr(checksums, "LARGE_FILE_BYTES", 1000)
    shutil.rmtree(second.folder)
    flip(next(first.state.rglob("*.safetensors")))
    with pytest.raises(UserError, match=r"is damaged .* start the run again"):
        run(plan)
    run(plan)
    assert digests(plan, "train_round") == expected


def test_a_round_with_a_checkpoint_needs_no_earlier_state(killed):
    plan, first, second, expected = killed
    shutil.rmtree(first.state)
    assert [job.key for job in run(plan)] == [second.key]
    assert digests(plan, "train_round") == expected


def test_sft_starts_again_after_a_damaged_checkpoint(results, monkeypatch, warnings):
    plan = plan_of(results, {"compute.checkpoint_seconds": 0})
    (key,), expected = keys(plan, "train_sft"), digests(plan, "train_sft")
    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(plan, "sft", rerun=[key])
    halve(next(plan.entry(key).attempt.work.rglob("*.safetensors")))
    run(plan, "sft", rerun=[key])
    assert digests(plan, "train_sft") == expected
    assert "going back to this job's start" in warnings()


def test_a_damaged_shard_is_computed_again(results, monkeypatch, warnings):
    monkeypatch.setattr(shards, "SHARD_PROBLEMS", 16)
    plan = plan_of(results)
    (key,) = keys(plan, "write_critiques")
    run(plan, "sft", rerun=[key])
    expected = digests(plan, "write_critiques")
    kill_after_checkpoint(monkeypatch, 48)
    with pytest.raises(Killed):
        run(plan, "sft", rerun=[key])
    halve(plan.entry(key).attempt.work / "shard-16.parquet")
    run(plan, "sft", rerun=[key])
    assert digests(plan, "write_critiques") == expected
    assert "shard-16.parquet is damaged" in warnings()


def test_a_start_replaces_damaged_plans_manifests_and_copies(results):
    plan = plan_of(results)
    reconcile(plan)
    files = [plan.freeze(), *results.glob("smoke/manifests/*/*"), *results.glob("store/sources/*")]
    whole = [file.read_bytes() for file in files]
    for file in files:
        halve(file)
    with pytest.raises(UserError, match=r"is damaged .* start the run again"):
        Plan.thaw(files[0])
    reconcile(plan := plan_of(results))
    assert Plan.thaw(plan.freeze()).jobs == plan.jobs
    assert [file.read_bytes() for file in files] == whole


def test_a_start_keeps_the_manifest_that_another_run_has_just_written(killed, monkeypatch):
    plan, _, second, _ = killed
    read = reconciling._records

    def read_as_the_other_run_finishes(plan):
        records = read(plan)
        run_job(plan, plan.jobs[second.key])
        return records

    monkeypatch.setattr(reconciling, "_records", read_as_the_other_run_finishes)
    reconcile(plan)
    assert plan.manifest(second.key).exists()


def test_a_damaged_memo_is_replaced_and_a_bare_one_is_believed(tmp_path, monkeypatch):
    monkeypatch.setattr(hashing, "LARGE_FILE_BYTES", 1)
    (file := tmp_path / "input").write_text("content")
    expected = hashing.input_digest(file, tmp_path / "memos")
    hashing.save_memos(tmp_path / "memos")
    halve(memo := next(tmp_path.glob("memos/*")))
    assert hashing.input_digest(file, tmp_path / "memos") == expected
    hashing.save_memos(tmp_path / "memos")
    memo.write_text('"remembered"')
    assert hashing.input_digest(file, tmp_path / "memos") == "remembered"


def test_a_damaged_pin_is_restored_only_when_one_commit_was_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    snapshots = tmp_path / "cache/models--some--model/snapshots"
    (snapshots / "first").mkdir(parents=True)
    pin = tmp_path / "hub" / f"{hashing.digest_of(['some/model', None])[:20]}.json"
    pin.parent.mkdir()
    pin.touch()
    assert pinned_commit(tmp_path, "some/model", None) == "first"
    (snapshots / "second").mkdir()
    assert pinned_commit(tmp_path, "some/model", None) == "first"
    halve(pin)
    with pytest.raises(UserError, match="which commit of some/model"):
        pinned_commit(tmp_path, "some/model", None)


@pytest.mark.parametrize("content", ["", "filelock/2\npi"])
def test_a_lock_that_was_never_written_whole_is_taken(tmp_path, content):
    (lock := tmp_path / "entry.lock").write_text(content)
    with exclusive(lock, lease_seconds=1):
        assert str(os.getpid()) in lock.read_text()
