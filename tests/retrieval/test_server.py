import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
import uvicorn

from cotrain.commands.serve import build, serve
from cotrain.config.retrieval import Retrieval
from cotrain.core.passages import Passage, Query
from cotrain.errors import UserError
from cotrain.retrieval.client import RemoteRetriever
from cotrain.retrieval.protocol import MAX_BODY_BYTES
from cotrain.retrieval.server import make_app
from cotrain.runtime.indexes import open_searcher

TOKEN = "open-sesame"
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def url(tmp_path_factory, write_corpus):
    """The real command. Only passage n holds the word wn, and all hold "common"."""
    folder = tmp_path_factory.mktemp("served")
    write_corpus(folder / "c.jsonl", [f'"T{n}"\nw{n} common' for n in range(600)])
    command = [sys.executable, "-m", "cotrain.cli", "serve-retriever", "--corpus", "c.jsonl"]
    command += ["--port", "0", "--method", "bm25", "--token-env", "SEARCH_TOKEN"]
    environment = os.environ | {"SEARCH_TOKEN": TOKEN}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            said = ""
            while not (ready := re.search(r"serving 600 passages at (\S+)", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield ready[1]
        finally:
            server.terminate()
        said += server.stderr.read()
    assert TOKEN not in said and "Traceback" not in said, said
    assert not any(TOKEN in path.read_text() for path in folder.rglob("*.json"))


@pytest.fixture(scope="module")
def http():
    with httpx.Client(headers=AUTHORISED, trust_env=False, timeout=60) as client:
        yield client


def test_the_protocol_and_its_defaults(url, http):
    assert url.startswith("http://127.0.0.1:")
    rows = [{"id": f"p{n}", "contents": f'"T{n}"\nw{n} common'} for n in range(3)]
    bare = http.post(url, json={"queries": ["common", "", "w2"], "topk": None})
    assert bare.json() == {"result": [rows, [], [rows[2]]]}
    scored = http.post(url, content=rb'{"queries": ["w1 \ud800"], "return_scores": true}')
    ((hit,),) = scored.json()["result"]
    assert hit["document"] == rows[1] and hit["score"] > 0
    assert http.post(url, json={"queries": []}).json() == {"result": []}
    assert http.get(url.replace("retrieve", "health")).json() == {"status": "ready"}


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not JSON"),
        (b'{"queries": ["\xff"]}', 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b'["w1"]', 422, "should be an object"),
        (rb'{"queries": [], "\ud800": 1}', 422, "valid"),
        ({}, 422, "queries: Field required"),
        ({"queries": "w1"}, 422, "queries: Input should be a valid list"),
        ({"queries": ["w1", None]}, 422, "queries.1"),
        ({"queries": ["w1"], "topk": 0}, 422, "topk"),
        ({"queries": ["w1"], "topk": 1001}, 422, "topk"),
        ({"queries": ["w1"], "topk": True}, 422, "topk"),
        ({"queries": ["w1"], "top_k": 5}, 422, "top_k"),
        ({"queries": ["w1"] * 8193}, 422, "at most 8192"),
        ({"queries": ["w1"] * 101, "topk": 1000}, 422, "queries times topk"),
        ({"queries": ["w" * MAX_BODY_BYTES]}, 413, "bytes"),
    ],
    ids=range(15),
)
def test_bad_requests_are_explained(url, http, body, status, words):
    reply = http.post(url, content=body if isinstance(body, bytes) else json.dumps(body))
    assert reply.status_code == status and words in reply.json()["detail"]


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 999999999\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n" + b" " * (MAX_BODY_BYTES + 1),
    ],
    ids=["announced", "chunked"],
)
def test_a_large_body_is_refused_before_it_ends(url, rest):
    head = f"POST /retrieve HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60) as connection:
        connection.sendall(head.encode() + rest)
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("header", [b"", b"Bearer open", b"Bearer \xe9", TOKEN.encode()])
def test_the_token_is_required(url, http, header):
    reply = http.post(url, json={"queries": ["w1"]}, headers={"Authorization": header})
    assert reply.status_code == 401


def test_our_client_splits_a_batch_that_is_too_large(url, monkeypatch):
    monkeypatch.setenv("SEARCH_TOKEN", TOKEN)
    with closing(RemoteRetriever(Retrieval(url=url, token_env="SEARCH_TOKEN"))) as client:
        found = client.search([Query(f"w{n} " + "\x01" * 20_000, 1000) for n in range(600)])
    assert found == [[Passage(f"p{n}", f"T{n}", f"w{n} common")] for n in range(600)]


def test_32_clients_each_get_their_own_results(tmp_path, write_corpus, texts, encoder):
    settings = Retrieval(corpus=write_corpus(tmp_path / "c", texts), encoder=encoder)
    plan, search = build(settings, tmp_path)
    batches = [[Query(text, 1 + n % 5) for text in texts[n::32]] for n in range(32)]
    together = threading.Barrier(32, timeout=120)

    def ask(batch):
        with closing(RemoteRetriever(Retrieval(url=address, attempts=1))) as client:
            together.wait()
            return [client.search(batch) for _ in range(3)]

    with open_searcher(search, plan) as searcher, socket.create_server(("127.0.0.1", 0)) as port:
        expected = [[searcher.search(batch)] * 3 for batch in batches]
        address = f"http://127.0.0.1:{port.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(make_app(searcher), log_level="warning"))
        with ThreadPoolExecutor(33) as pool:
            pool.submit(server.run, [port])
            try:
                assert list(pool.map(ask, batches)) == expected
            finally:
                server.should_exit = True


async def posted(app, query, hangs_up=None):
    """Return the status and body of the reply. The client leaves once `hangs_up` is set."""
    body = [{"type": "http.request", "body": json.dumps({"queries": [query]}).encode()}]
    sent = []

    async def receive():
        if not body:
            await (hangs_up or asyncio.Event()).wait()
        return body.pop() if body else {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/retrieve", "query_string": b""}
    await app(scope | {"headers": []}, receive, send)
    return sent[0]["status"], json.loads(sent[1]["body"], parse_constant=pytest.fail)


def test_a_request_whose_client_has_left_is_not_searched(retriever, write_corpus, tmp_path):
    searched, busy, free = [], threading.Event(), threading.Event()

    async def ask(app):
        first = asyncio.ensure_future(posted(app, "first"))
        await asyncio.to_thread(busy.wait, 60)
        (left := asyncio.Event()).set()
        try:
            await asyncio.wait_for(posted(app, "abandoned", left), 60)
        finally:
            await asyncio.sleep(0)
            free.set()
        return await first, await posted(app, "ka")

    with retriever(corpus=write_corpus(tmp_path / "c", ["ka"] * 2), method="bm25") as searcher:
        scored = searcher.scored

        def slowly(queries):
            searched.append(queries[0].text)
            busy.set()
            free.wait(60)
            return scored(queries)

        searcher.scored = slowly
        replies = asyncio.run(ask(make_app(searcher)))
    assert searched == ["first", "ka"] and [status for status, _ in replies] == [200, 200]


def test_missing_values_are_null_and_a_changed_corpus_is_an_error(retriever, tmp_path):
    row = {"title": float("nan"), "text": "ka", "more": [float("inf"), 1.5]}
    (file := tmp_path / "c.jsonl").write_text(f"{json.dumps(row)}\n" * 2)
    with retriever(corpus=str(file), method="bm25") as searcher:
        app = make_app(searcher)
        clean = {"title": None, "text": "ka", "more": [None, 1.5], "contents": '""\nka'}
        assert asyncio.run(posted(app, "ka")) == (200, {"result": [[clean] * 2]})
        file.write_text("")
        status, reply = asyncio.run(posted(app, "ka"))
    assert status == 503 and "c.jsonl has changed" in reply["detail"]


def test_mistakes_show_before_anything_is_built(tmp_path, url, monkeypatch):
    def refused(message, port=0, token_env=None, gpu=False):
        with pytest.raises(UserError, match=message):
            serve({"corpus": "c", "method": "bm25"}, tmp_path, "127.0.0.1", port, token_env, gpu)

    monkeypatch.delenv("SEARCH_TOKEN", raising=False)
    refused("already in use", port=httpx.URL(url).port)
    refused("--token-env: .* not set", token_env="SEARCH_TOKEN")
    refused("--gpu: only for", gpu=True)
