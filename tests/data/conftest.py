import hashlib
import os
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cotrain.data.catalogue import CATALOGUE, File


@pytest.fixture(autouse=True)
def retries_without_pauses(monkeypatch):
    monkeypatch.setattr("cotrain.data.transfer.PAUSES_SECONDS", (0, 0))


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
