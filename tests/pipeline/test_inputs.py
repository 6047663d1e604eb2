"""Whatever a job reads makes it run again when it changes, and nothing else does."""

import json
import os
import shutil
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import datasets
import huggingface_hub
import pytest

from cotrain.config.data import Source
from cotrain.config.retrieval import Retrieval
from cotrain.core.passages import Passage, Query
from cotrain.data.hub import load_hub
from cotrain.data.parquet import read_problems
from cotrain.errors import UserError
from cotrain.pipeline.reconcile import reconcile
from cotrain.retrieval import client
from cotrain.retrieval.identity import SERVER, ServerCheck, noting_server
from cotrain.store import digests as hashing
from cotrain.store.parquet import read_rows
from cotrain.store.reads import journal, read_journal
from studies import Killed, folders, keys, kill_after_checkpoint, plan_of, run

REWARD = """
from pathlib import Path
import bonus_rules

EARLY = float(Path("early.txt").read_text())

def bonus(problem, response):
    with open("calls.log", "a") as log:
        log.write("called\\n")
    Path("calls.log").read_text()
    return bonus_rules.SIGN * EARLY * float(Path("late.txt").read_text()) * len(response)
"""
QUESTIONS = "question,answer\n" + "".join(f"a: {n} + 1,{n + 1}\n" for n in range(12))


@pytest.fixture
def project(tmp_path, monkeypatch, model_folder):
    """Returns a function that plans a study with one input of each kind."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    shutil.copytree(model_folder, "model")
    files = {
        "q.csv": QUESTIONS,
        "extra.csv": "question,answer\nb: 1 - 1,0\n",
        "reward.py": REWARD,
        "bonus_rules.py": "SIGN = 1\n",
        "early.txt": "1\n",
        "late.txt": "1\n",
        "mine.ipynb": '{"cells": []}\n',
    }
    for name, text in files.items():
        Path(name).write_text(text)
    arms = {
        "plain": {"method": "grpo"},
        "own": {"method": "grpo", "rewards": {"generator": "reward.py:bonus"}},
    }
    changes = {
        "evaluation.datasets": {"extra": {"source": "extra.csv"}},
        "report.notebooks": ["mine.ipynb"],
        "train.problems_per_step": 2,
        "compute.checkpoint_seconds": 0,
    }
    yield lambda **more: plan_of(
        "results",
        changes,
        **{"data": {"source": "q.csv"}, "policy": {"model": "model"}, "arms": arms, "rounds": 1}
        | more,
    )
    sys.modules.pop("bonus_rules", None)


def test_each_input_reruns_exactly_the_jobs_that_depend_on_it(project):
    run(project(), "evaluate")
    sums = {"collect_tables": 1, "render_report": 1}

    def examined(count):  # the arm with a reward scores round 0 by itself
        return {"generate_turns": count, "score_turns": count // 3 * 4} | sums

    # Each round is examined on three sets, and both arms share round 0.
    own_round = {"train_round": 1} | examined(3) | {"score_turns": 6}  # with the rewards of round 0
    expected = {
        "q.csv": {"prepare_data": 2, "train_round": 2} | examined(9),
        "extra.csv": {"prepare_data": 1} | examined(3),
        "model/config.json": {"train_round": 2} | examined(9),
        "model/tokenizer.json": {"train_round": 2} | examined(9),
        "reward.py": own_round,
        "bonus_rules.py": own_round,
        "early.txt": own_round,
        "late.txt": own_round,
        "mine.ipynb": {"render_report": 1},
        "calls.log": {"render_report": 1},  # it was never rendered
        "model/NOTES.txt": {"render_report": 1},
        "model/train.py": {"render_report": 1},
    }
    found = {}
    for file in map(Path, expected):
        before = file.read_text() if file.exists() else ""
        file.write_text(f"{before}\n")
        found[str(file)] = Counter(job.rule for job in reconcile(project()))
        file.write_text(before)
    assert found == expected


def test_a_round_is_not_resumed_once_a_file_that_it_read_has_changed(project, monkeypatch):
    def rewards(plan):
        rows = read_rows(folders(plan, "train_round")[0] / "rollouts.parquet")
        return [dict(row["rewards"])["own"] for row in rows]

    kill_after_checkpoint(monkeypatch, 2)
    with pytest.raises(Killed):
        run(project(only_arms=["own"]))
    Path("bonus_rules.py").write_text("SIGN = -1\n")
    run(plan := project(only_arms=["own"]))
    assert max(rewards(plan)) < 0
    Path("late.txt").write_text("-1")
    assert [job.rule for job in run(project(only_arms=["own"]))] == ["train_round"]
    assert min(rewards(plan)) > 0
    assert not run(project(only_arms=["own"]))


def test_a_models_code_counts_where_its_config_names_it(tmp_path):
    def digest(code):
        (tmp_path / "own.py").write_text(code)
        return hashing.model_digest(tmp_path, tmp_path / "memos")

    (tmp_path / "config.json").write_text("{}")
    assert digest("1") == digest("2")
    (tmp_path / "config.json").write_text(json.dumps({"auto_map": {"AutoModel": "own.Model"}}))
    assert digest("1") != digest("2")


def test_a_stored_plan_still_knows_a_model_whose_notes_it_counted(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "LICENSE.txt").write_text("MIT")
    stored = hashing.digest_of({f.name: hashing.file_digest(f) for f in tmp_path.iterdir()})
    assert stored in hashing.possible_digests(tmp_path, tmp_path / "memos")


@pytest.mark.parametrize("large", [1, hashing.LARGE_FILE_BYTES])
def test_a_folder_of_games_counts_by_all_its_content(tmp_path, monkeypatch, large):
    monkeypatch.setattr(hashing, "LARGE_FILE_BYTES", large)
    (games := tmp_path / "games" / "levels").mkdir(parents=True)

    def digest_with(name, text):
        (games / name).write_text(text)
        return hashing.input_digest(games.parent, tmp_path / "memos")

    changes = [("../config.json", "{}"), ("1.pddl", "1"), ("2.pddl", "1"), ("2.pddl", "7")]
    found = [digest_with(*change) for change in changes]
    assert len(set(found)) == 4 and digest_with(".DS_Store", "x") == found[-1]


def test_a_teacher_counts_by_its_server(tmp_path):
    def critiques(**teacher):
        changes = {"policy.sft.critiques.teacher": {"model": "t", **teacher}}
        return keys(plan_of(tmp_path, changes), "write_critiques")

    first = critiques(url="http://127.0.0.1:1/v1")
    assert first == critiques(url="http://127.0.0.1:1/v1", attempts=2, concurrency=1)
    assert first != critiques(url="http://127.0.0.1:2/v1")


def test_permitting_unsafe_code_changes_no_key(tmp_path):
    (file := tmp_path / "programs.jsonl").touch()
    code = {"data": {"source": str(file), "task": "code"}, "arms": {"a": {"method": "grpo"}}}
    code["policy"] = {"model": "owner/name", "sft": {"steps": 1}}
    search = {"data": {"source": "facts"}, "policy": {"model": "owner/name"}, "roles": {}}
    search["arms"] = {"a": {"method": "mars", "options": {"tools": {"python": "a script"}}}}
    for study in (code, search):
        safe, unsafe = (plan_of(tmp_path, sandbox={"unsafe": u}, **study) for u in (False, True))
        assert safe.jobs.keys() == unsafe.jobs.keys() and safe.jobs != unsafe.jobs


def test_a_server_at_another_url_counts_by_what_it_finds(tmp_path, monkeypatch):
    def search_in(text):
        return lambda queries: [[Passage(None, "", text)] * ("?" in q.text) for q in queries]

    def differs(port, search):
        monkeypatch.setattr(client.RemoteRetriever, "search", lambda _, queries: search(queries))
        return ServerCheck(Retrieval(url=f"http://127.0.0.1:{port}")).differs(noted)

    def down(queries):
        raise UserError("no answer")

    with journal(tmp_path / "journal"):
        search = noting_server(search_in("otters"), "http://127.0.0.1:1")
        assert search([Query("nothing", 1)]) == [[]]
        search([Query("what swims?", 1)])
    noted = read_journal(tmp_path / "journal")[SERVER]
    assert differs(2, search_in("herons"))
    assert not differs(2, search_in("otters")) and not differs(2, down)


def test_weights_that_changed_within_are_never_used(results):
    run(plan := plan_of(results, only_arms=["grpo"], rounds=1))
    file = folders(plan, "train_round")[0] / "policies/shared/model.safetensors"
    whole = file.read_bytes()
    file.write_bytes(whole[:-64] + bytes(64))
    with pytest.raises(UserError, match="is damaged; start the run again"):
        run(plan_of(results, only_arms=["grpo"]))
    assert len(run(plan_of(results, only_arms=["grpo"]))) == 2
    assert file.read_bytes() == whole


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"rounds": 10**6}, "rounds"),
        ({"seeds": list(range(1000))}, "seeds"),
        ({"seeds": [10**30]}, "seeds"),
        ({"rounds": 1000, "seeds": list(range(100))}, "limit of 10,000 rounds"),
        ({"arms.grpo.sweep": {axis: list(range(1, 100)) for axis in "abcd"}}, "limit of 10,000"),
        ({"train.steps_per_round": 10**9}, "steps_per_round"),
        ({"train.warmup": [{"learn": ["generator"], "steps": 10**9}]}, "steps"),
        ({"train.samples": 10**6}, "samples"),
        ({"data.arithmetic": {"problems": 10**9, "steps": 20}}, "problems"),
    ],
)
def test_a_count_past_its_limit_is_refused(tmp_path, settings, named):
    with pytest.raises(UserError, match=named):
        plan_of(tmp_path, settings)


def test_a_local_hub_data_set_counts_by_its_content(tmp_path):
    def answers():
        plan = plan_of(tmp_path / "results", data={"source": f"hf:{file.parent}"}, **policy)
        run(plan, "data")
        problems = read_problems(folders(plan, "prepare_data")[0] / "train.parquet")
        return {problem.answer for problem in problems}

    policy = {"policy": {"model": "owner/name"}, "train": {"problems_per_step": 2}}
    (file := tmp_path / "set" / "train.csv").parent.mkdir()
    for answer in "78":
        file.write_text("question,answer\n" + "".join(f"Why {n}?,{answer}\n" for n in range(12)))
        os.utime(file, (0, 0))
        assert answers() == {answer}


def test_a_hub_data_set_keeps_the_commit_that_the_store_first_saw(tmp_path, monkeypatch):
    def refuse(name, subset, revision, cache_dir):
        raise OSError(f"at {revision}")

    pushes = (SimpleNamespace(sha=commit) for commit in ("first", "second"))
    monkeypatch.setattr(huggingface_hub, "dataset_info", lambda *_, **__: next(pushes))
    monkeypatch.setattr(datasets, "load_dataset_builder", refuse)
    for _ in range(2):
        with pytest.raises(UserError, match="at first"):
            load_hub(Source(source="hf:owner/name"), tmp_path)


def test_a_copy_that_the_catalogue_cannot_verify_counts_by_its_content(tmp_path, monkeypatch):
    def key(content):
        copy.write_text(content)
        plan = plan_of(tmp_path, data={"source": "eurus2"}, policy={"model": "owner/name"})
        return keys(plan, "prepare_data")

    monkeypatch.setenv("COTRAIN_DATA", str(tmp_path))
    (copy := tmp_path / "eurus2" / "train.parquet").parent.mkdir()
    assert key("one") != key("two") == key("two")
