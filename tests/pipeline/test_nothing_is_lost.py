"""Results outlast failed reruns, partial runs, moves and damaged plans. Edited files are kept."""

import os
import shutil
from pathlib import Path

import pytest

from cotrain.commands.cast import cast_of_study
from cotrain.commands.clean import find_unused
from cotrain.commands.stored import stored_plan
from cotrain.config.load import load_study
from cotrain.errors import UserError
from cotrain.pipeline.history import latest_plan, note_start
from cotrain.pipeline.links import link_runs
from cotrain.pipeline.partial_runs import with_finished_runs
from cotrain.pipeline.reconcile import outdated
from cotrain.pipeline.rerun import Selection
from cotrain.store.entry import Entry
from studies import SMOKE, Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run

RATE = "policy.optimizer.learning_rate"


@pytest.fixture(autouse=True)
def _in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(changes=None, through="train", **top_level):
    plan = plan_of("results", changes, **{"rounds": 1, "only_arms": ["grpo"], **top_level})
    frozen = plan.freeze()
    link_runs(plan)
    note_start(frozen)
    run(plan, through)
    return plan


def test_a_result_stands_until_its_rerun_is_whole(results, monkeypatch):
    plan = start({"compute.checkpoint_seconds": 0})
    entry = plan.entry(keys(plan, "train_round")[0])
    old = entry.record()
    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(plan, rerun=[entry.key])
    assert entry.record() == old and entry.key not in outdated(latest_plan(plan.folder))
    assert [unused.folder for unused in find_unused(results)] == [entry.attempt.folder]

    with monkeypatch.context() as patch, pytest.raises(Killed):
        supersede = Entry._supersede

        def die_between_the_renames(entry):
            supersede(entry)
            raise Killed

        patch.setattr(Entry, "_supersede", die_between_the_renames)
        run(plan, rerun=[entry.key])
    run(plan)
    assert entry.log.read_text().count("step 3/3") == 1 and "resuming" in entry.log.read_text()
    assert entry.record().id != old.id and digests(plan, "train_round") == [old.digest]
    assert entry.attempt == entry and len(list(results.glob("store/superseded/*/*"))) == 1


def test_a_partial_run_leaves_in_view_what_is_still_current(results):
    def in_tables(changes=None, **selection):
        overrides = {"rounds": 1, "set": changes or {}, **selection}
        plan = plan_of("results", changes, rounds=1, **selection)
        return {(s.arm, s.seed) for s in with_finished_runs(plan, [SMOKE], overrides).snapshots}

    start(seeds=[0, 1], through="evaluate")
    link = Path("results/smoke/runs/grpo/seed-1/round-1/policies/shared")
    assert in_tables(seeds=[0], only_arms=["grpo"]) == {("grpo", 0), ("grpo", 1)}
    assert in_tables(only_arms=["selfplay"]) == {("grpo", 0), ("selfplay", 0)}
    assert in_tables({RATE: 0.1}, seeds=[0], only_arms=["grpo"]) == {("grpo", 0)}
    start(seeds=[0], rounds=0)
    assert link.exists()
    assert Selection(seed=1).trained(stored_plan(None, [], Selection(seed=1))).round == 1

    latest = start({RATE: 0.1}, seeds=[0])
    assert not link.is_symlink()
    with pytest.raises(UserError, match="--seed 1: not in the study with these settings"):
        Selection(seed=1).trained(stored_plan(None, [], Selection(seed=1)))
    cast = cast_of_study(SMOKE, [], Selection(arm="grpo"))
    assert Path(cast.weights["shared"].base).is_relative_to(folders(latest, "train_round")[0])


def test_an_override_leaves_a_sections_other_keys():
    assert load_study([SMOKE], {"policy": {"model": "lab"}}) == load_study([SMOKE])
    assert list(load_study([SMOKE], {"arms": {"a": {"method": "sft"}}}).arms) == ["a"]


def test_an_edited_table_is_kept_and_an_earlier_runs_is_not(results):
    plan = start(rounds=0, through="evaluate")
    (table := plan.folder / "tables" / "metrics.csv").write_text("my notes")
    (own := table.with_name("mine.csv")).write_text("my table")
    start({"evaluation.samples": 1}, rounds=0, through="evaluate")
    (kept,) = filter(Path.is_file, plan.folder.glob("edited/**/*"))
    assert (kept.name, kept.read_text(), own.read_text()) == (table.name, "my notes", "my table")
    assert table.read_text().startswith("arm,")


def test_a_model_is_found_after_the_project_has_moved(tmp_path, monkeypatch, model_folder):
    shutil.copytree(model_folder, tmp_path / "old" / "model")
    monkeypatch.chdir(tmp_path / "old")
    start(policy={"model": "model"}, rounds=0, through="data")
    monkeypatch.chdir((tmp_path / "old").rename(tmp_path / "new"))
    plan = latest_plan(Path("results/smoke"))
    assert plan.weights(plan.snapshots[0].policies["shared"]).base == str(tmp_path / "new/model")


def test_a_damaged_earlier_plan_neither_blocks_cleaning_nor_costs_its_results(results):
    first, second = start(seeds=[1]), start({RATE: 0.1})
    latest = start()
    os.truncate(first.freeze(), 10)
    assert [unused.folder for unused in find_unused(results)] == folders(second, "train_round")
    os.truncate(latest.freeze(), 10)
    with pytest.raises(UserError, match="start the run again"):
        list(find_unused(results))
