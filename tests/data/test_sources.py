import hashlib
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cotrain.config.data import Columns, Source
from cotrain.data.catalogue import CATALOGUE, Entry, File, catalogue_name
from cotrain.data.sources import read_source
from cotrain.errors import UserError

CONTENT = b'{"question": "1+1?", "answer": "2"}\n'


@pytest.fixture
def read(tmp_path):
    return lambda source, **more: read_source(Source(source=source, **more), tmp_path / "downloads")


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The file behind the catalogue name `toy`, served on loopback."""
    file = tmp_path / "site" / "toy.jsonl"
    file.parent.mkdir()
    file.write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=file.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        files = {"test": File(file.name, hashlib.sha256(CONTENT).hexdigest())}
        entry = Entry(f"http://127.0.0.1:{server.server_port}", "MIT", "Nobody", files)
        monkeypatch.setitem(CATALOGUE, "toy", entry)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("COTRAIN_DATA", raising=False)
        yield file
        server.shutdown()


@pytest.fixture
def offline_hub(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)


def real_file(name):
    folder = os.environ.get("COTRAIN_DATA")
    if not folder or not Path(folder, name).is_file():
        pytest.skip(f"needs {name} in the folder that COTRAIN_DATA names")
    return Path(folder, name)


def read_real(read, name):
    for file in CATALOGUE[name].files.values():
        real_file(f"{name}/{file.name}")
    return read(name)


def test_catalogue_names():
    spellings = ["GSM8K", "MATH-500", "Svamp", "gsm8k.csv", "./gsm8k"]
    assert list(map(catalogue_name, spellings)) == ["gsm8k", "math500", "svamp", None, None]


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
    assert not list((tmp_path / "downloads/toy").iterdir())


def test_local_folder_comes_first_and_is_verified(read, published, tmp_path, monkeypatch):
    monkeypatch.setenv("COTRAIN_DATA", str(tmp_path))
    folder = published.parent.rename(tmp_path / "toy")
    assert len(read("toy")["test"]) == 1
    (folder / published.name).write_bytes(CONTENT * 2)
    with pytest.raises(UserError, match="checksum"):
        read("toy")


def test_file_with_named_columns(read, tmp_path):
    (tmp_path / "a.csv").write_text("Stand;Mai\nFrage;Antwort\n1+1?;2\n")
    given = read(str(tmp_path / "a.csv"), columns=Columns(question="Frage", answer="Antwort"))
    assert [(name, problems[0].answer) for name, problems in given.items()] == [("train", "2")]


def test_mistaken_sources(read):
    with pytest.raises(UserError, match="did you mean 'gsm8k'"):
        read("gsm8")
    with pytest.raises(UserError, match="only for hf:"):
        read("gsm8k", subset="main")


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


def test_unreachable_hub(read, offline_hub):
    with pytest.raises(UserError, match="hf:owner/name: cannot load"):
        read("hf:owner/name")


def test_gsm8k(read):
    given = read_real(read, "gsm8k")
    assert (len(given["train"]), len(given["test"])) == (7473, 1319)
    assert given["test"][0].answer == "18"
    assert not any("<<" in p.solution or "####" in p.solution for p in given["train"])
    as_csv = read(str(real_file("gsm8k/gsm8k_test.csv")))["train"]
    assert [(p.id, p.solution) for p in as_csv] == [(p.id, p.solution) for p in given["test"]]


def test_svamp(read):
    problems = read_real(read, "svamp")["train"]
    assert len(problems) == 1000
    assert (problems[0].answer, problems[0].solution) == ("51", "76 - 25 = 51")
    assert [(p.id, p.answer) for p in problems if not p.solution] == [("chal-680", "1")]


def test_math500(read):
    problems = read_real(read, "math500")["test"]
    assert len(problems) == 500
    assert problems[0].id == "test/precalculus/807.json"
    assert problems[0].answer == r"\left( 3, \frac{\pi}{2} \right)"
    assert not any(r"\boxed" in problem.solution for problem in problems)
