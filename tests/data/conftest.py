import hashlib
import json
import os
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cotrain.config.data import Columns, Source
from cotrain.data.catalogue import CATALOGUE, File
from cotrain.data.transfer import advance
from cotrain.tasks.sources import read_source


@pytest.fixture(autouse=True)
def retries_without_pauses(monkeypatch):
    monkeypatch.setattr(advance.retry, "sleep", lambda seconds: None)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves a content for each split on loopback, in place of an entry's own files."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("COTRAIN_DATA", raising=False)

    def publish(name, entry=None, **contents):
        entry, files = entry or CATALOGUE[name], {}
        for split, file in entry.files.items():
            (site / file.name).write_bytes(contents[split])
            checksum = file.sha256 and hashlib.sha256(contents[split]).hexdigest()
            files[split] = File(file.name, checksum)
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(CATALOGUE, name, replace(entry, address=address, files=files))
        return site

    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()


@pytest.fixture
def real_file():
    def real_file(name):
        folder = os.environ.get("COTRAIN_DATA")
        if not folder or not Path(folder, name).is_file():
            pytest.skip(f"needs {name} in the folder that COTRAIN_DATA names")
        return Path(folder, name)

    return real_file


@pytest.fixture
def read_rows(tmp_path):
    """Reads a file that holds the given rows as JSON Lines, or the given text as CSV."""

    def read_rows(content, columns=None, **options):
        is_csv = isinstance(content, str)
        path = tmp_path / ("data.csv" if is_csv else "data.jsonl")
        path.write_text(content if is_csv else "\n".join(map(json.dumps, content)))
        source = Source(source=str(path), columns=Columns(**columns or {}))
        return read_source(source, tmp_path, **options)["train"]

    return read_rows
