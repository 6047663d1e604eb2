"""Runs that earlier code stored still open and resume, and those of later code are refused."""

import json
import re
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from safetensors.torch import load_file

from cotrain import notebook
from cotrain.config.load import load_study
from cotrain.data.parquet import read_problems
from cotrain.errors import UserError
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.planner import make_plan
from cotrain.store.atomic import read_json, write_json
from cotrain.store.checksums import write_checksums
from cotrain.store.digests import digest_of
from cotrain.store.formats import FORMATS, memoised
from cotrain.store.hub import pinned_commit
from cotrain.store.parquet import read_rows
from studies import keys, run

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"), key=lambda f: int(f.name.split(".")[0]))
STUDIES = ["tango", "agent", "search"]
PROBLEMS = ("train", "validation", "test")
OPENERS = {
    ".json": read_json,
    ".jsonl": lambda file: list(map(json.loads, file.read_text().splitlines())),
    ".parquet": lambda file: (read_problems if file.stem in PROBLEMS else read_rows)(file),
    ".safetensors": load_file,
    ".npy": np.load,
    ".csv": pd.read_csv,
    ".md": Path.read_text,
}
# For each kind of JSON file: the study that reads it as it resumes, and where it lies.
JSON_FILES = {
    "entry": ("tango", "store/train_sft/*/entry.json"),
    "checkpoint": ("tango", "store/train_round/*/work/checkpoint-*/position.json"),
    "method state": ("tango", "store/train_round/*/work/checkpoint-*/method.json"),
    "critic": ("agent", "store/train_round/*/work/checkpoint-*/critics/*/critic.json"),
    "corpus": ("search", "store/prepare_corpus/*/corpus.json"),
    "index": ("search", "store/build_index/*/provenance.json"),
}


@pytest.fixture
def archive():
    return ARCHIVES[-1]


@pytest.fixture
def stored(archive, tmp_path, monkeypatch):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "results"


def plan_of(study):
    return make_plan(load_study([Path(f"{study}.yaml")], {}))


def finish(study, through):
    plan = plan_of(study)
    done = {key: record.id for key in plan.jobs if (record := plan.entry(key).record())}
    first, second = keys(plan, "train_round")
    assert first in done
    assert done.keys().isdisjoint(job.key for job in run(plan, through))
    assert done == {key: plan.entry(key).record().id for key in done}
    assert "resuming after step 1 of" in plan.entry(second).log.read_text()
    return plan


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
@pytest.mark.parametrize("study", STUDIES)
def test_a_stored_run_is_finished_without_recomputing(stored, study):
    finish(study, "evaluate")
    assert set(notebook.read(stored / study, "metrics")["round"]) == {0, 1, 2}


def test_a_checkpoint_needs_no_checksums(stored):
    for file in stored.rglob("checksums.json"):
        file.unlink()
    finish("tango", "train")


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_every_stored_file_opens(stored):
    for file in filter(Path.is_file, stored.rglob("*")):
        if file.parent.name != "sources":  # copies of the notebooks
            OPENERS[file.suffix](file)
    for study in STUDIES:
        (frozen,) = stored.glob(f"{study}/plans/*")
        assert all(job.spec() for job in Plan.thaw(frozen).jobs.values())
        assert len(notebook.transcripts(stored / study))


def test_the_latest_archive_has_the_present_version_of_each_format(stored):
    patterns = {kind: pattern for kind, (_, pattern) in JSON_FILES.items()}
    patterns |= {"plan": "tango/plans/*", "tables": "tango/tables/format.json"}
    found = {kind: read_json(next(stored.glob(p)))["format"] for kind, p in patterns.items()}
    for kind, name in {"problems": "train", "rows": "transcripts"}.items():
        file = next(stored.rglob(f"{name}.parquet"))
        found[kind] = int(pq.read_schema(file).metadata[b"cotrain_format"])
    # These are not needed to resume a job either.
    of_no_job = ("hub pin", "memo", "history", "sent points", "export", "selftest")
    assert found | dict.fromkeys(of_no_job, 1) == FORMATS


def refused(kind):
    return pytest.raises(UserError, match=rf"newer cotrain \({kind} format 9,")


def from_the_future(file):
    """Of the same size, which the entry's record holds."""
    if file.suffix == ".json":
        file.write_text(re.sub(r'"format": \d', '"format": 9', file.read_text()))
    else:
        pq.write_table(pq.read_table(file).replace_schema_metadata({"cotrain_format": "9"}), file)
    return file


@pytest.mark.parametrize("kind", JSON_FILES)
def test_a_run_refuses_a_newer_format_and_leaves_it_alone(stored, kind):
    study, pattern = JSON_FILES[kind]
    files = list(map(from_the_future, stored.glob(pattern)))
    for checkpoint in stored.glob("store/*/*/work/checkpoint-*"):
        (checkpoint / "checksums.json").unlink()
        write_checksums(checkpoint)
    with refused(kind):
        run(plan_of(study))
    assert all(file.exists() for file in files)


@pytest.mark.parametrize(
    ("kind", "pattern", "read"),
    [
        ("plan", "tango/plans/*", Plan.thaw),
        ("problems", "store/prepare_data/*/train.parquet", read_problems),
        ("rows", "store/train_round/*/rollouts.parquet", read_rows),
        ("rows", "tango/tables/transcripts.parquet", lambda f: notebook.transcripts(f.parents[1])),
        ("tables", "tango/tables/format.json", lambda f: notebook.read(f.parents[1], "metrics")),
    ],
)
def test_a_reader_refuses_a_newer_format(stored, kind, pattern, read):
    with refused(kind):
        read(from_the_future(next(stored.glob(pattern))))


def test_a_newer_part_is_not_taken_for_a_damaged_one(stored):
    for part in stored.glob("store/train_round/*/work/steps-*"):
        from_the_future(part)
    with refused("rows"):
        run(plan_of("tango"))


def test_pins_and_memos_open_without_a_version_and_not_with_a_newer_one(tmp_path):
    file = tmp_path / "hub" / f"{digest_of(['a/b', None])[:20]}.json"
    write_json(file, {"commit": "c"})
    assert pinned_commit(tmp_path, "a/b", None) == memoised(file, dict)["commit"] == "c"
    write_json(file, {"format": 9})
    with refused("hub pin"):
        pinned_commit(tmp_path, "a/b", None)
    with refused("memo"):
        memoised(file, dict)
