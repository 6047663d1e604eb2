"""Resuming and joining, against a loopback server that misbehaves on request."""

import hashlib
import logging
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cotrain.data import downloads
from cotrain.data.catalogue import CATALOGUE, Entry, File, JoinedFile
from cotrain.errors import UserError

FIRST, SECOND = (random.Random(seed).randbytes(100) for seed in (0, 1))
OUTAGE = [503] * 4


def sha256(content):
    return hashlib.sha256(content).hexdigest()


PARTS = (File("aa", sha256(FIRST), 100), File("ab", sha256(SECOND), 100))
FILES = {
    "checked": PARTS[0],
    "unsized": File("aa", sha256(FIRST)),
    "unchecked": File("aa", None),
    "joined": JoinedFile("whole", PARTS),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if self.path.startswith("/hub/"):  # the hub, too, sends every request elsewhere
            return self.reply(302, {"Location": self.path.removeprefix("/hub")})
        content = site.files[self.path[1:]]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        site.requests.append((self.path[1:], start))
        fault = site.faults.pop(0) if site.faults else None
        if isinstance(fault, int):
            return self.reply(fault, {})
        headers = {}
        if not site.ranges:
            start = 0
        if start >= len(content):
            return self.reply(416, {"Content-Range": f"bytes */{len(content)}"})
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if site.lengths:
            headers["Content-Length"] = len(content) - start
        self.reply(206 if start else 200, headers, content[start:][: 10 if fault else None])
        if fault == "stall":
            site.stalled.set()
            site.released.wait()

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    """A fault is a status, or "drop" or "stall" after ten bytes; each request takes the next."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("COTRAIN_DATA", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.files, site.faults, site.requests = {"aa": FIRST, "ab": SECOND}, [], []
        site.ranges = site.lengths = True
        site.stalled, site.released = threading.Event(), threading.Event()
        address = f"http://127.0.0.1:{site.server_port}/hub"
        monkeypatch.setitem(CATALOGUE, "toy", Entry(address, "Nobody", FILES))
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.released.set()
        site.shutdown()


@pytest.fixture
def fetch(site, tmp_path):
    return lambda part: downloads.fetch("toy", part, tmp_path)


@pytest.fixture
def interrupt(site, fetch):
    def interrupt(part, *faults):
        site.faults = [*faults, *OUTAGE]
        with pytest.raises(UserError, match="cannot download") as caught:
            fetch(part)
        assert caught.value.may_pass()
        site.faults, site.requests = [], []

    return interrupt


@pytest.fixture
def local(site, tmp_path, monkeypatch):
    monkeypatch.setenv("COTRAIN_DATA", str(tmp_path / "local"))
    (tmp_path / "local/toy").mkdir(parents=True)
    return tmp_path / "local/toy"


def kept(tmp_path):
    return [path.read_bytes() for path in tmp_path.glob("toy/*.incomplete")]


@pytest.mark.parametrize("part", ["checked", "unchecked"])
def test_drops_are_retried_for_as_long_as_it_gets_further(site, fetch, part):
    site.faults = ["drop"] * 5
    assert fetch(part).read_bytes() == FIRST
    assert [start for _, start in site.requests] == [0, 10, 20, 30, 40, 50]


def test_an_early_end_is_noticed_without_a_content_length(site, fetch):
    site.lengths, site.faults = False, ["drop"]
    assert fetch("checked").read_bytes() == FIRST


def test_a_later_call_asks_only_for_the_rest(site, fetch, interrupt, tmp_path):
    interrupt("joined", None, "drop")
    assert kept(tmp_path) == [FIRST + SECOND[:10]]
    assert fetch("joined").read_bytes() == FIRST + SECOND
    assert site.requests == [("ab", 10)]
    assert [path.name for path in (tmp_path / "toy").iterdir()] == ["whole"]


def test_a_killed_process_is_resumed(site, fetch, tmp_path):
    site.faults = [None, "stall"]
    code = (
        "from pathlib import Path; from cotrain.data.catalogue import *;"
        "from cotrain.data.downloads import CATALOGUE, fetch;"
        f"CATALOGUE['toy'] = {CATALOGUE['toy']!r}; fetch('toy', 'joined', Path({str(tmp_path)!r}))"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while kept(tmp_path) != [FIRST + SECOND[:10]] and process.poll() is None:
            site.released.wait(0.05)
        process.kill()
    assert fetch("joined").read_bytes() == FIRST + SECOND
    assert site.requests == [("aa", 0), ("ab", 0), ("ab", 10)]


def test_a_server_that_ignores_ranges(site, fetch, interrupt):
    site.ranges = False
    interrupt("joined", None, "drop")
    assert fetch("joined").read_bytes() == FIRST + SECOND
    assert [name for name, _ in site.requests] == ["ab"]


def test_retries_that_get_no_further_end(site, fetch):
    site.ranges, site.faults = False, ["drop"] * 9
    with pytest.raises(UserError, match="cannot download") as caught:
        fetch("unchecked")
    assert caught.value.may_pass()
    assert len(site.requests) == 5


def test_bytes_from_another_address_are_not_continued(site, fetch, interrupt, monkeypatch):
    interrupt("unchecked", "drop")
    site.files["aa"] = SECOND
    moved = replace(CATALOGUE["toy"], address=CATALOGUE["toy"].address.removesuffix("/hub"))
    monkeypatch.setitem(CATALOGUE, "toy", moved)
    assert fetch("unchecked").read_bytes() == SECOND


@pytest.mark.parametrize("part", ["checked", "unsized"])
def test_a_download_that_stopped_before_its_check(fetch, interrupt, tmp_path, site, part):
    interrupt(part, "drop")
    next(tmp_path.glob("toy/*.incomplete")).write_bytes(FIRST)
    assert fetch(part).read_bytes() == FIRST
    assert ("aa", 0) not in site.requests


def test_kept_bytes_beyond_the_end_are_not_accepted(fetch, interrupt, tmp_path):
    interrupt("joined", None, "drop")
    next(tmp_path.glob("toy/*.incomplete")).write_bytes(FIRST * 3)
    with pytest.raises(UserError, match="checksum of ab"):
        fetch("joined")
    assert fetch("joined").read_bytes() == FIRST + SECOND


def test_damaged_kept_bytes_are_deleted(fetch, interrupt, tmp_path):
    interrupt("checked", "drop")
    next(tmp_path.glob("toy/*.incomplete")).write_bytes(b"damaged")
    with pytest.raises(UserError, match=r"checksum .* deleted"):
        fetch("checked")
    assert kept(tmp_path) == [b""]
    assert fetch("checked").read_bytes() == FIRST


@pytest.mark.parametrize("wrong", [FIRST, FIRST * 2, b"short"], ids=["same", "long", "short"])
def test_a_wrong_part_costs_only_itself(site, fetch, tmp_path, wrong):
    site.files["ab"] = wrong
    with pytest.raises(UserError, match="/ab: the SHA-256 checksum") as caught:
        fetch("joined")
    assert not caught.value.may_pass()
    assert kept(tmp_path) == [FIRST]
    site.files["ab"], site.requests = SECOND, []
    assert fetch("joined").read_bytes() == FIRST + SECOND
    assert site.requests == [("ab", 0)]


def test_a_missing_file_is_not_retried(site, fetch):
    site.faults = [404]
    with pytest.raises(UserError, match=r"404.*FOLDER/toy/aa") as caught:
        fetch("joined")
    assert not caught.value.may_pass()


def test_two_jobs_download_once(site, fetch):
    site.faults = ["stall"]
    with ThreadPoolExecutor() as pool:
        first = pool.submit(fetch, "joined")
        site.stalled.wait()
        second = pool.submit(fetch, "joined")
        site.released.set()
    assert first.result().read_bytes() == second.result().read_bytes() == FIRST + SECOND
    assert site.requests == [("aa", 0), ("aa", 10), ("ab", 0)]


def test_a_local_joined_file_is_checked_by_its_parts(site, fetch, local):
    (local / "whole").write_bytes(FIRST + SECOND)
    assert fetch("joined") == local / "whole"
    for content, message in [(FIRST * 2, "checksum of ab is"), (FIRST, "has 100 bytes.* 200")]:
        (local / "whole").write_bytes(content)
        with pytest.raises(UserError, match=message):
            fetch("joined")
    assert not site.requests


def test_local_parts_are_joined(site, fetch, interrupt, local):
    interrupt("joined", "drop")
    (local / "aa").write_bytes(FIRST)
    assert fetch("joined").read_bytes() == FIRST + SECOND
    assert site.requests == [("ab", 0)]
    assert (local / "aa").read_bytes() == FIRST


@pytest.mark.parametrize("is_local", [False, True])
def test_a_large_file_is_hashed_once_until_it_changes(fetch, local, monkeypatch, caplog, is_local):
    monkeypatch.setattr(downloads, "LARGE_FILE_BYTES", 100)
    caplog.set_level(logging.INFO, "cotrain")
    if is_local:
        (local / "whole").write_bytes(FIRST + SECOND)
    path = fetch("joined")
    assert fetch("joined") == path
    assert caplog.text.count("verifying") == 2
    path.write_bytes(FIRST + SECOND)
    fetch("joined")
    assert caplog.text.count("verifying") == 4


def test_progress_is_logged(fetch, interrupt, monkeypatch, caplog):
    monkeypatch.setattr("cotrain.data.transfer.MEGABYTE", 10)
    caplog.set_level(logging.INFO, "cotrain")
    interrupt("checked", "drop")
    fetch("checked")
    assert "resuming after MB 1 of 10" in caplog.text
    assert "MB 10/10" in caplog.text
