import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tenacity

from cotrain.config.retrieval import Retrieval
from cotrain.core.passages import Passage, Query
from cotrain.errors import UserError
from cotrain.retrieval import client
from cotrain.retrieval.client import RemoteRetriever

TOKEN = "open-sesame"
HIT = {"document": {"contents": '"Ka"\nA spirit.'}, "score": 1.5}
GOOD = (200, {"result": [[HIT]]})
FOUND = [[Passage(None, "Ka", "A spirit.")]]
HANG, DROP = "hang", "drop"


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        reply = self.server.replies.pop(0)
        if reply == HANG:
            self.rfile.read(1)  # until the client gives up
        elif reply != DROP:
            status, content = reply
            self.send_response(status)
            self.end_headers()
            self.wfile.write(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", tenacity.wait_none())
    monkeypatch.setenv("SEARCH_TOKEN", f"{TOKEN}\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as scripted:
        scripted.seen, scripted.replies = [], []
        threading.Thread(target=scripted.serve_forever, args=[0.01]).start()
        yield scripted
        scripted.shutdown()


def search(server, replies, queries=(Query("ka", 3),), path="", **settings):  # noqa: B008
    server.replies += replies
    url = f"http://127.0.0.1:{server.server_port}{path}"
    given = {"url": url, "token_env": "SEARCH_TOKEN", "attempts": 3} | settings
    with closing(RemoteRetriever(Retrieval(**given))) as retriever:
        return retriever.search(queries)


@pytest.mark.parametrize("path", ["", "/retrieve", "/retrieve/"])
def test_it_speaks_to_search_r1s_own_server(server, path):
    numbered = {"document": {"id": 4, "contents": "Do\nA note."}, "score": 0.5}
    padding = {"document": {"id": 9, "contents": "Last\nx"}, "score": -3.4028234663852886e38}
    reply = (200, {"result": [[HIT, numbered], [numbered, padding]]})
    found = search(server, [reply], [Query("ka", 1), Query(" ", 9), Query("do\ud800", 2)], path)
    assert found == [FOUND[0], [], [Passage("4", "Do", "A note.")]]
    body = {"queries": ["ka", "do?"], "topk": 2, "return_scores": True}
    assert server.seen == [("/retrieve", f"Bearer {TOKEN}", body)]


@pytest.mark.parametrize(
    "entry", [{"document": HIT["document"]}, HIT | {"score": None}, HIT["document"]]
)
def test_an_entry_needs_no_score(server, entry):
    assert search(server, [(200, {"result": [[entry]]})]) == FOUND


def test_an_outage_is_waited_out(server):
    assert search(server, [DROP, (503, "busy"), GOOD]) == FOUND


def test_a_silent_server_times_out(server):
    with pytest.raises(UserError, match="Timeout") as failure:
        search(server, [HANG], attempts=1, timeout_seconds=0.2)
    assert failure.value.may_pass()


@pytest.mark.parametrize(
    "reply",
    [
        DROP,
        (500, f"no {TOKEN}"),
        (200, "<html>"),
        (200, ""),
        (200, []),
        (200, {"result": None}),
        (200, {"result": []}),
        (200, {"result": [[HIT], [HIT]]}),
        (200, {"result": [None]}),
        (200, {"result": [{}]}),
        (200, {"result": [["A spirit."]]}),
        (200, {"result": [[{"error": "busy"}]]}),
        (200, {"result": [[{"document": {"id": "1"}, "score": 1}]]}),
    ],
)
def test_a_failure_is_never_an_empty_result(server, reply, caplog, monkeypatch):
    monkeypatch.setattr(client.log, "handlers", [caplog.handler])
    with pytest.raises(UserError, match=r"attempt 3 of 3.* resumes") as failure:
        search(server, [reply] * 3)
    assert failure.value.may_pass() and len(server.seen) == 3
    assert "trying again" in caplog.text and TOKEN not in f"{failure.value} {caplog.text}"


@pytest.mark.parametrize(("status", "key"), [(401, "token_env"), (404, "url"), (301, "url")])
def test_a_refusal_is_not_repeated(server, status, key):
    with pytest.raises(UserError, match=rf"retrieval.{key}: .* {status}: no \[hidden\]") as failure:
        search(server, [(status, f"no {TOKEN}")])
    assert not failure.value.may_pass() and len(server.seen) == 1


def test_a_proxy_does_not_divert_loopback(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    assert search(server, [GOOD]) == FOUND
    assert server.seen[0][0] == "/retrieve"  # a proxy would be given the whole URL


@pytest.mark.parametrize(("token", "message"), [("", "not set"), ("sé same", "must be ASCII")])
def test_an_unusable_token_is_named_and_not_shown(server, monkeypatch, token, message):
    monkeypatch.setenv("SEARCH_TOKEN", token)
    with pytest.raises(UserError, match=message) as failure:
        search(server, [])
    assert "same" not in str(failure.value)
