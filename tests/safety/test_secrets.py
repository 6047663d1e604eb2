"""API keys reach neither the output nor the results folder."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

from cotrain.config.credentials import read_key
from cotrain.errors import UserError
from cotrain.redaction import redact, without_key
from launch import call, snakemake_command
from studies import plan_of, run

SECRET = "Tq7Zk3Vw9Xb2Lm5Rn8Yc4Hd6"  # what no spelling of a key below can do without
KEY = f"sk/{SECRET}+="


class Echo(BaseHTTPRequestHandler):
    """Repeats the key that it is given, wherever a client may look."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        said = f"bad {self.headers['Authorization']}"
        self.server.seen.append(said)
        reply = {"error": said, "choices": [{"message": {"content": said}}]}
        self.send_response(self.server.status)
        self.send_header("Retry-After", "0")
        self.send_header("X-Error-Message", said)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(json.dumps(reply).replace("/", r"\/").encode())

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen, server.status = [], 403
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def assert_hidden(folder, *outputs):
    assert SECRET not in " ".join(map(str, outputs))
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]


def teaching(**settings):
    teacher = {"model": "m", "url": "http://127.0.0.1:9", "api_key_env": "TEACHER_KEY"}
    return {"policy.sft.critiques.teacher": teacher | {"attempts": 2} | settings}


@pytest.mark.parametrize("status", [200, 401, 503])
def test_a_key_that_the_teacher_repeats(results, server, monkeypatch, capfd, status):
    monkeypatch.setenv("TEACHER_KEY", f"{KEY}\n")
    server.status = status
    plan = plan_of(results, teaching(url=server.url) | {"policy.sft.critiques.problems": 2})
    plan.freeze()
    with pytest.raises(UserError) as failure:
        run(plan, through="sft")
    assert set(server.seen) == {f"bad Bearer {KEY}"}
    assert_hidden(results, failure.value, capfd.readouterr())


@pytest.mark.parametrize("key", [f"{SECRET}\nmore", f"{SECRET}\r.", f"{SECRET}é", f"{SECRET}\x1b"])
def test_a_key_that_no_header_can_hold(monkeypatch, key):
    monkeypatch.setenv("TEACHER_KEY", key)
    with pytest.raises(UserError, match="TEACHER_KEY must be ASCII, on one line") as failure:
        read_key("TEACHER_KEY", "teacher.api_key_env")
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize("pasted", [KEY, f"hf_{SECRET}", SECRET.upper(), "sesame"])
def test_a_key_in_place_of_its_variable(tmp_path, pasted):
    for setting, attempt in {
        "teacher.api_key_env": lambda: plan_of(tmp_path, teaching(api_key_env=pasted)),
        "retrieval.token_env": lambda: plan_of(tmp_path, {"retrieval.token_env": pasted}),
        "--token-env": lambda: read_key(pasted, "--token-env"),
    }.items():
        with pytest.raises(UserError, match=f"{setting}: should be the name") as failure:
            attempt()
        assert pasted not in str(failure.value)


def test_a_variable_that_is_set_may_have_any_name(tmp_path, monkeypatch):
    monkeypatch.setenv("my_key", KEY)
    plan_of(tmp_path, teaching(api_key_env="my_key")).freeze()
    assert_hidden(tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        teaching(url=f"http://me:{KEY}@127.0.0.1:9/v1"),
        teaching(url=f"http://127.0.0.1:9/v1?key={SECRET}"),
        {"retrieval.url": f"http://{SECRET}@127.0.0.1:9"},
        {"retrieval": f"http://me:{SECRET}@127.0.0.1:9"},
        {"data": {"source": f"http://me:{SECRET}@127.0.0.1:9/questions.csv"}},
        {"policy.model": f"http://me:{SECRET}@127.0.0.1:9/model"},
    ],
)
def test_credentials_in_a_url(tmp_path, changes):
    with pytest.raises(UserError) as failure:
        plan_of(tmp_path, changes).freeze()
    assert_hidden(tmp_path, failure.value)


def test_a_token_that_the_hub_repeats(tmp_path, tmp_path_factory, server):
    variables = os.environ | {
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(tmp_path_factory.mktemp("hub")),
        "HF_HUB_OFFLINE": "0",
        "HF_TOKEN": f"hf_{SECRET}\n",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    command = snakemake_command("sft", "--config", "set={policy.model: owner/model}")
    output = call(command, tmp_path, succeeds=False, env=variables)
    assert f"bad Bearer hf_{SECRET}" in server.seen and "[hidden]" in output
    assert_hidden(tmp_path, output)


def test_every_spelling_is_hidden_and_ordinary_text_is_kept():
    escaped = KEY.replace("+", r"\u002B").replace("/", "&#x2F;")
    for spelling in (KEY, quote(KEY, safe=""), KEY.replace("/", r"\/"), escaped):
        assert without_key(f"no {spelling}!", KEY) == "no [hidden]!"
    assert without_key("an EMPTY set", "EMPTY") == "an EMPTY set"
    assert redact("http://a:b@c@host/x@main me@host") == "http://[hidden]@host/x@main me@host"
