"""`cotrain run`, `init`, `status`, `show`, `export` and `clean`."""

import json
import shutil

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from typer.testing import CliRunner

from cotrain.cli import app
from cotrain.commands.flags import with_lists_in_one_form
from cotrain.commands.run import split_arguments
from cotrain.errors import UserError
from cotrain.pipeline.history import note_start
from cotrain.pipeline.reconcile import outdated
from cotrain.pipeline.study_files import find_study
from cotrain.store.lock import exclusive
from cotrain.store.parquet import read_rows
from cotrain.training.step import Training
from launch import cotrain, jobs_in
from studies import ROOT, SMOKE, Killed, folders, keys, kill_after_checkpoint, plan_of, run


@pytest.fixture(autouse=True)
def _in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def started(results, changes=None, **top_level):
    plan = plan_of(results, changes, **top_level)
    note_start(plan.freeze())
    return plan


@pytest.mark.parametrize(
    ("given", "study", "passed"),
    [
        ("", "config", "--cores=all"),
        ("smoke", "smoke", "--cores=all"),
        ("-n tango train -c1", "lab/tango", "train -n -c1"),
        ("demo --profile slurm", "config", f"--profile={ROOT}/slurm"),
        ("--profile=mine all", "config", "all --profile=mine"),
        ("sft -j4 --configfile config/cpu/svamp.yaml -k", "cpu/svamp", "sft -j4 -k"),
        ("-c2 --config study=smoke", "config", "-c2 --config study=smoke"),
    ],
)
def test_flags_pass_through(given, study, passed):
    assert split_arguments(given.split()) == ([ROOT / f"config/{study}.yaml"], passed.split())


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ("smok", "did you mean 'smoke'"),
        ("smoke.yaml", "no study file"),
        ("smoke trian", "one study"),
    ],
)
def test_an_unknown_study_is_named(given, named):
    with pytest.raises(UserError, match=named):
        split_arguments(given.split())


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ("run s --config a=1 --config b=2 -k", "run s -k --config a=1 b=2"),
        ("run --config a=1 s --resources gpu=2", "run s --resources gpu=2 --config a=1"),
        ("status --config a=1 b=2 s", "status s --config=a=1 --config=b=2"),
        ("try --config=a=1 --config oops", "try --config=a=1 --config=oops"),
        ("try --configfile a b.yaml -x", "try -x --configfile=a --configfile=b.yaml"),
        ("generate --configfile a q.csv", "generate q.csv --configfile=a"),
        ("run --configfile a b --configfile c -n", "run -n --configfile a b c"),
        ("data a=b.csv", "data a=b.csv"),
    ],
)
def test_all_commands_take_overrides_in_both_forms(given, passed):
    assert with_lists_in_one_form(given.split()) == passed.split()


def test_a_study_is_found_by_its_name_and_its_folder(tmp_path):
    mine = tmp_path / "study.yaml"
    mine.write_text(SMOKE.read_text().replace("study: smoke", "study: mine"))
    (tmp_path / "environment.yml").write_text("name: no study")
    for name in ("mine", "results/mine", tmp_path / "results" / "mine"):
        assert find_study(name).samefile(mine)
    assert find_study("results/smoke") == SMOKE
    shutil.copy(mine, "other.yaml")
    with pytest.raises(UserError, match=r"other\.yaml and study\.yaml are both 'mine'"):
        find_study("mine")
    shutil.copy(SMOKE, "other.yaml")  # which a run of the shipped one would write over
    with pytest.raises(UserError, match="are both 'smoke'"):
        find_study("smoke")


def test_a_study_of_two_files_is_named_alike_by_all_commands(tmp_path):
    (tmp_path / "more.yaml").write_text("study: two\nonly_arms: [grpo]\n")
    files = ["--configfile", "smoke", "more.yaml"]
    assert "two is valid, with 18 jobs to run" in cotrain(tmp_path, "run", *files, "-n")
    started(tmp_path / "results", study="two", only_arms=["grpo"])
    assert cotrain(tmp_path, "status", *files) == command("status", "two")
    with pytest.raises(UserError, match="name its files with --configfile"):
        find_study("two")


def test_init_writes_a_study_that_runs_and_a_profile_that_is_used(tmp_path, monkeypatch):
    folder = tmp_path / "first try"
    command("init", folder)
    (folder / "study.yaml").write_text((folder / "study.yaml").read_text(), encoding="utf-16")
    (folder / "random.py").write_text("raise SystemExit('imported')")
    assert "train_round: tango seed 0 round 2" in jobs_in(
        cotrain(folder, "run", "study.yaml", "-n")
    )
    cotrain(folder, "run", "study.yaml", "--unlock")
    assert [path.name for path in folder.glob("results/first-try/*.json")] == []  # no history
    monkeypatch.chdir(folder)
    assert split_arguments(["--profile", "slurm"])[1] == ["--profile=slurm"]
    (folder / "study.yaml").write_text("edited")
    with pytest.raises(UserError, match="there already"):
        command("init", folder, "--from", "smoke")
    assert (folder / "study.yaml").read_text() == "edited"


def test_status_and_show_follow_a_run(results, monkeypatch):
    with pytest.raises(UserError, match="holds no results"):
        command("status")
    plan = started(results, {"compute.checkpoint_seconds": 0}, only_arms=["selfplay"])
    row = command("status").splitlines()[3].split()
    assert row == ["selfplay", "0", "0/2", "0/3", "unknown", "unknown"]
    with pytest.raises(UserError, match="no training step"):
        command("show")

    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(plan)
    assert "stopped: train_round selfplay seed 0 round 1, step 1/3" in command("status", "smoke")
    assert "round 1, step 2" in command("show", SMOKE)
    entry = plan.entry(keys(plan, "train_round")[0])
    with entry.log.open("a") as log:
        print("2026-01-01 00:00:00,000 step 2/3, 0:01:00 left at 60 s each; more", file=log)
    with exclusive(entry.lock):
        output = command("status", results)
    assert "running: train_round selfplay seed 0 round 1, step 2/3" in output
    assert "0:04:00" in output.splitlines()[3]  # one step of this round, three of the next

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Training, "learn", lambda *_: 1 / 0)
        run(plan)
    output = command("status", "--configfile", SMOKE)
    assert "failed: train_round" in output and "ZeroDivisionError" in output
    assert str(entry.log) in output

    run(plan, through="evaluate")
    moved = results.rename(results.with_name("moved"))
    table = pd.read_csv(moved / "smoke" / "tables" / "metrics.csv")
    first, _, last = table.query(
        "split == 'validation' and metric == 'accuracy' and role == 'generator'"
    ).value
    row = command("status", moved).splitlines()[3].split()[2:]
    assert row == ["2/2", "3/3", "none", "accuracy", f"{first:.3g}", "to", f"{last:.3g}"]
    rows = read_rows(moved / entry.folder.relative_to(results) / "rollouts.parquet")
    shown = [r for r in rows if (r["step"], r["problem_id"]) == (1, rows[0]["problem_id"])]
    output = command("show", moved / "smoke", "--step", "1")
    assert output.count("[generator]") == 4 and output.count("    [evaluator]") == 8
    for row in shown:
        assert f"[{row['role']}] reward {row['reward']:.3g} (outcome" in output
        assert row["text"] in output
    assert "[generator]" not in command("show", moved, "--role", "evaluator")


def test_export_merges_the_roles_own_adapter(tmp_path, results):
    from peft import PeftModel

    arm = {"method": "tango", "options": {"warmup_steps": 2}}
    changes = {
        "policy.lora": {"rank": 2},
        "policy.sft": None,
        "policy.optimizer.learning_rate": 0.05,
    }
    plan = started(results, changes, arms={"tango": arm}, rounds=1)
    with pytest.raises(UserError, match="`train` target first"):
        command("export", "-o", "judge")
    run(plan)
    with pytest.raises(UserError, match="did you mean 'evaluator'"):
        command("export", "-o", "judge", "--role", "evaluater")
    command("export", "-o", "judge", "--role", "evaluator")
    with pytest.raises(UserError, match="there already"):
        command("export", "-o", "judge")

    weights = plan.weights(plan.snapshots[-1].policies["evaluator"])
    tokens = AutoTokenizer.from_pretrained("judge")(
        "a: 1 + 2 b: - 4", return_tensors="pt"
    ).input_ids
    base = AutoModelForCausalLM.from_pretrained(weights.base)
    untrained = base(tokens).logits
    trained = PeftModel.from_pretrained(base, weights.adapter)(tokens).logits
    shutil.rmtree(results)
    exported = AutoModelForCausalLM.from_pretrained("judge")(tokens).logits
    assert torch.allclose(exported, trained, atol=1e-4)
    assert not torch.allclose(exported, untrained, atol=1e-2)
    assert json.loads((tmp_path / "judge/cotrain.json").read_text())["opening"] == "<evaluate>"


def test_clean_lists_first_and_spares_what_any_study_uses(results):
    def trained(changes=None, **top_level):
        run(plan := started(results, changes, **{"rounds": 1, **top_level}))
        return plan

    def stands(plan):
        return not outdated(plan) & set(keys(plan, "train_round"))

    rate = "arms.grpo.policy.optimizer.learning_rate"
    earlier = trained({rate: 0.1}, only_arms=["grpo"])
    borrowed = trained({rate: 0.2}, only_arms=["grpo"])
    shared = trained({rate: 0.3}, only_arms=["grpo"])
    whole = trained()
    started(results, {rate: 0.3}, study="other", rounds=1, only_arms=["grpo"])
    model = folders(borrowed, "train_round")[0] / "policies" / "shared"
    started(results, {"policy.model": str(model)}, study="sequel")
    narrow = started(results, only_arms=["grpo"], seeds=[1])
    run(whole, rerun=keys(whole, "train_round")[:1])
    whole.redo = {}
    (replaced,) = results.glob("store/superseded/train_round/*")
    (unused,) = folders(earlier, "train_round")

    listed = command("clean")
    assert [line.split()[2] for line in listed.splitlines()[:-1]] == [
        str(path.relative_to(results.parent)) for path in (replaced, unused)
    ]
    assert "Nothing was deleted" in listed and unused.exists() and replaced.exists()
    with exclusive(earlier.entry(unused.name).lock):
        command("clean", "--yes")
    assert unused.exists() and not replaced.exists()
    command("clean", results, "--yes")
    assert not unused.exists() and all(map(stands, (borrowed, shared, whole)))
    assert not outdated(narrow) & set(keys(narrow, "train_sft"))

    assert "# selfplay, seed 0" in command("show", "smoke", "--arm", "selfplay")
    as_borrowed = ["--config", f"set={{{rate}: 0.2}}", "--arm", "grpo", "--round", "1"]
    command("export", "smoke", *as_borrowed, "-o", "model")
    assert load_file("model/model.safetensors")["model.norm.weight"].equal(
        load_file(model / "model.safetensors")["model.norm.weight"]
    )

    # Settings that have trained nothing yet supersede nothing, and a killed rerun only its draft.
    started(results, {rate: 0.4}, rounds=1)
    entry = whole.entry(keys(whole, "train_round")[1])
    entry.begin(entry.record().inputs)
    (listed,) = command("clean").splitlines()[:-1]
    assert listed.endswith(f"drafts/train_round/{entry.key}  of a rerun that did not finish")
    command("clean", "--yes")
    assert stands(whole) and not entry.attempt.is_draft

    shutil.rmtree(results / "other")
    command("clean", "--yes")
    assert not stands(shared) and command("clean") == "Nothing is superseded.\n"
