import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cotrain.config.data import Columns, Source
from cotrain.config.validation import validate
from cotrain.data.catalogue import CATALOGUE, Entry, File, catalogue_name
from cotrain.errors import UserError
from cotrain.tasks.sources import read_source

CONTENT = b'{"question": "1+1?", "answer": "2"}\n'


@pytest.fixture
def read(tmp_path):
    return lambda source, **more: read_source(Source(source=source, **more), tmp_path / "downloads")


@pytest.fixture
def published(publish):
    """The file behind the catalogue name `toy`."""
    entry = Entry("", "Nobody", {"test": File("toy.jsonl", "computed when published")})
    return publish("toy", entry, test=CONTENT) / "toy.jsonl"


@pytest.fixture
def unverified(publish):
    entry = Entry("", "Nobody", {"test": File("toy.jsonl", None)})
    return publish("toy", entry, test=CONTENT) / "toy.jsonl"


@pytest.fixture
def offline_hub(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)


@pytest.fixture
def read_real(read, real_file):
    def read_real(name):
        for file in CATALOGUE[name].files.values():
            real_file(f"{name}/{file.name}")
        return read(name)

    return read_real


def test_catalogue_names():
    spellings = ["GSM8K", "MATH-500", "Svamp", "gsm8k.csv", "./gsm8k"]
    assert list(map(catalogue_name, spellings)) == ["gsm8k", "math500", "svamp", None, None]
    assert catalogue_name("ProcessBench_GSM8K") == "processbench-gsm8k"
    assert list(map(catalogue_name, CATALOGUE)) == list(CATALOGUE)


def test_every_file_has_a_checksum_or_a_pinned_address():
    for entry in CATALOGUE.values():
        for file in entry.files.values():
            assert file.sha256 or re.match(r"https://.*/[0-9a-f]{40}\b", entry.address)
            assert re.fullmatch(r"(\+?[0-9a-f]{64})*", file.sha256 or "")


def test_the_index_is_as_large_as_its_vectors():
    header, passages, dimensions = 45, 21_015_324, 768
    assert CATALOGUE["wiki-18-e5"].files["index"].size == header + passages * dimensions * 4


def test_docs_name_every_entry():
    docs = (Path(__file__).parents[2] / "docs/data.md").read_text()
    assert not [name for name in CATALOGUE if f"{name.removeprefix('processbench')}`" not in docs]


def test_catalogue_is_light_to_import():
    code = "import sys, cotrain.data.catalogue; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "pyarrow", "datasets", "httpx"} & set(modules)


def test_download_is_cached_and_repaired(read, published, tmp_path):
    problems = read("toy")
    assert problems["test"][0].answer == "2"
    (tmp_path / "downloads/toy/toy.jsonl").write_bytes(b"damaged")
    assert read("toy") == problems
    published.unlink()
    assert read("toy") == problems


def test_failed_downloads_leave_nothing(read, published, tmp_path):
    published.write_bytes(b"changed")
    with pytest.raises(UserError, match="checksum"):
        read("toy")
    published.unlink()
    with pytest.raises(UserError, match=r"404.*COTRAIN_DATA"):
        read("toy")
    assert not any(path.read_bytes() for path in (tmp_path / "downloads/toy").iterdir())


def test_local_folder_comes_first_and_is_verified(read, published, tmp_path, monkeypatch):
    monkeypatch.setenv("COTRAIN_DATA", str(tmp_path))
    folder = published.parent.rename(tmp_path / "toy")
    assert len(read("toy")["test"]) == 1
    (folder / published.name).write_bytes(CONTENT * 2)
    with pytest.raises(UserError, match="checksum"):
        read("toy")


def test_unverified_download_is_reused(read, unverified):
    problems = read("toy")
    unverified.unlink()
    assert read("toy") == problems


def test_unverified_local_copy_is_used(read, unverified, tmp_path, monkeypatch):
    monkeypatch.setenv("COTRAIN_DATA", str(tmp_path))
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/toy.jsonl").write_bytes(CONTENT * 2)
    assert len(read("toy")["test"]) == 2


def test_file_with_named_columns(read, tmp_path):
    (tmp_path / "a.csv").write_text("Stand;Mai\nFrage;Antwort\n1+1?;2\n")
    given = read(str(tmp_path / "a.csv"), columns=Columns(question="Frage", answer="Antwort"))
    assert [(name, problems[0].answer) for name, problems in given.items()] == [("train", "2")]


def test_mistaken_sources(read):
    with pytest.raises(UserError, match="did you mean 'gsm8k'"):
        read("gsm8")
    with pytest.raises(UserError, match="encoding: should name a text encoding"):
        validate(Source, {"source": "a.csv", "encoding": "base64"})


def test_hub_data_set(read, tmp_path, offline_hub):
    folder = tmp_path / "repository"
    folder.mkdir()
    (folder / "a.jsonl").write_bytes(CONTENT * 2)
    (folder / "b.jsonl").write_bytes(CONTENT)
    (folder / "README.md").write_text(
        "---\nconfigs:\n- config_name: main\n  data_files:\n"
        "  - {split: train, path: a.jsonl}\n  - {split: dev, path: b.jsonl}\n---\n"
    )
    given = read(f"hf:{folder}", subset="main")
    assert {name: len(given[name]) for name in given} == {"train": 2, "validation": 1}
    with pytest.raises(UserError, match=r"cannot load the data set .*main"):
        read(f"hf:{folder}", subset="other")


@pytest.mark.parametrize(
    "answers", [["007", "1.10", "9007199254740993"], ["NA", "True"], ["2024-01-02", "1999-12-31"]]
)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_text_on_the_hub_stays_text(tmp_path, offline_hub, answers, suffix):
    (folder := tmp_path / "repository").mkdir()
    rows = [{"question": f"q{number}", "answer": answer} for number, answer in enumerate(answers)]
    lines = ["question,answer", *(",".join(row.values()) for row in rows)]
    content = "\n".join(lines if suffix == "csv" else map(json.dumps, rows))
    (folder / f"train.{suffix}").write_text(content)
    problems = read_source(Source(source=f"hf:{folder}"), tmp_path, layout="verbatim")["train"]
    assert [problem.answer for problem in problems] == answers


def test_class_labels_on_the_hub_count_from_0(read, tmp_path, offline_hub):
    import datasets

    rows = datasets.Dataset.from_list([{"question": "q", "choices": [*"wxyz"], "answer": 1}])
    rows = rows.cast_column("answer", datasets.ClassLabel(names=[*"ABCD"]))
    rows.to_parquet(tmp_path / "repository/train.parquet")
    assert read(f"hf:{tmp_path}/repository")["train"][0].answer == "B"


def test_unreachable_hub(read, offline_hub):
    with pytest.raises(UserError, match="hf:owner/name: cannot load"):
        read("hf:owner/name")


def test_gsm8k(read, read_real, real_file):
    given = read_real("gsm8k")
    assert (len(given["train"]), len(given["test"])) == (7473, 1319)
    assert given["test"][0].answer == "18"
    assert not any("<<" in p.solution or "####" in p.solution for p in given["train"])
    as_csv = read(str(real_file("gsm8k/gsm8k_test.csv")))["train"]
    assert [(p.id, p.solution) for p in as_csv] == [(p.id, p.solution) for p in given["test"]]


def test_svamp(read_real):
    problems = read_real("svamp")["train"]
    assert len(problems) == 1000
    assert (problems[0].answer, problems[0].solution) == ("51", "76 - 25 = 51")
    assert [(p.id, p.answer) for p in problems if not p.solution] == [("chal-680", "1")]


def test_math500(read_real):
    problems = read_real("math500")["test"]
    assert len(problems) == 500
    assert problems[0].id == "test/precalculus/807.json"
    assert problems[0].answer == r"\left( 3, \frac{\pi}{2} \right)"
    assert not any(r"\boxed" in problem.solution for problem in problems)
