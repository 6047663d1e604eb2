"""The teacher's requests, against a server that fails, or refuses what reasoning models do."""

import json
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from cotrain.config.policy import Teacher
from cotrain.core.roles import Prompt
from cotrain.core.turns import Request
from cotrain.core.weights import Remote
from cotrain.engines import endpoint
from cotrain.engines.endpoint import EndpointSampler
from cotrain.errors import UserError
from cotrain.store.digests import digest_of
from cotrain.store.formats import memoised
from studies import keys, plan_of

NO_MAX_TOKENS = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
NO_TEMPERATURE = "Unsupported value: 'temperature' does not support 0 with this model."


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(body)
        refusals = [text for field, text in self.server.refuses.items() if field in body]
        self.server.paths.append(self.path)
        usual = {"message": {"content": self.server.content}}
        reply = {"choices": [self.server.choices.pop(0) if self.server.choices else usual]}
        self.send_response(400 if refusals else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"error": refusals[0]} if refusals else reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.seen, server.refuses, server.content = [], {}, "fine"
        server.choices, server.paths = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(server, tmp_path, monkeypatch):
    monkeypatch.setattr(endpoint, "_BACKOFF", lambda attempt: 0)

    def ask(*questions, concurrency=1, temperature=0.0, at="127.0.0.1:{}/v1", **settings):
        url = f"http://{at.format(server.server_port)}"
        teacher = Teacher(model="big", url=url, concurrency=concurrency, **settings)
        requests = [Request("teacher", Prompt(text), "", 50, temperature, 3) for text in questions]
        replies = EndpointSampler("big", Remote(teacher, tmp_path, "teacher")).sample(requests)
        return [reply.text + "..." * (reply.finish == "length") for reply in replies]

    return ask


def body(question, **fields):
    return {"model": "big", "messages": [{"role": "user", "content": question}], **fields}


@pytest.mark.parametrize(
    ("refuses", "sent"),
    [
        ({}, {"max_tokens": 50, "temperature": 0}),
        ({"max_tokens": NO_MAX_TOKENS}, {"max_completion_tokens": 50, "temperature": 0}),
        ({"temperature": NO_TEMPERATURE}, {"max_tokens": 50}),
        (
            {"max_tokens": NO_MAX_TOKENS, "temperature": NO_TEMPERATURE},
            {"max_completion_tokens": 50},
        ),
    ],
)
def test_only_refused_fields_change_and_each_is_refused_once(server, ask, refuses, sent):
    server.refuses = refuses
    assert ask("a", "b") == ask("a", "b") == ["fine"] * 2
    assert server.seen[len(refuses) :] == [body("a", **sent), body("b", **sent)]


def test_requests_in_flight_all_recover(server, ask):
    server.refuses = {"max_tokens": NO_MAX_TOKENS, "temperature": NO_TEMPERATURE}
    assert ask(*"abcdefgh", concurrency=4) == ["fine"] * 8


@pytest.mark.parametrize(
    "refuses",
    [
        {"max_tokens": "'max_tokens' or 'max_completion_tokens' is too large: 50"},
        {"temperature": "Invalid 'temperature': decimal above maximum value"},
        {"model": NO_MAX_TOKENS},  # whatever is sent
    ],
)
def test_other_refusals_stop_the_job(server, ask, refuses):
    server.refuses = refuses
    with pytest.raises(UserError, match="answered 400"):
        ask("a")


def test_a_teacher_reads_the_chat_before_the_question(server, tmp_path):
    teacher = Teacher(model="big", url=f"http://127.0.0.1:{server.server_port}/v1")
    prompt = Prompt("And then?", messages=(("user", "First?"), ("assistant", "One.")))
    EndpointSampler("big", Remote(teacher, tmp_path, "teacher")).sample(
        [Request("teacher", prompt, "", 50, 0, 3)]
    )
    said = [(message["role"], message["content"]) for message in server.seen[0]["messages"]]
    assert said == [*prompt.messages, ("user", "And then?")]


def test_text_parts_are_joined_without_the_reasoning(server, ask):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    server.content = [thought, {"type": "text", "text": "so "}, {"type": "text", "text": "it is"}]
    assert ask("a") == ["so it is"]


def test_extra_body_adds_and_removes_fields_and_is_part_of_the_cache_key(server, ask):
    ask("a", temperature=1)
    ask("a", temperature=1, extra_body={"reasoning_effort": "low", "seed": None})
    assert server.seen == [
        body("a", max_tokens=50, temperature=1, seed=3),
        body("a", max_tokens=50, temperature=1, reasoning_effort="low"),
    ]


def choice(content, finish, **fields):
    return {"message": {"content": content, **fields}, "finish_reason": finish}


@pytest.mark.parametrize(
    ("failed", "cause"),
    [
        (choice(None, "error"), "ended with 'error'"),
        (choice("The first st", "abort"), "ended with 'abort'"),
        (choice("The first st", "insufficient_system_resource"), "ended with 'insufficient"),
        (choice(None, "stop"), "is empty"),
        (choice("", None), "is empty"),
        (choice(7, "stop"), "not a chat completion"),
        (choice([{"type": "text", "text": None}], "stop"), "not a chat completion"),
        ({"message": "busy"}, "not a chat completion"),
    ],
)
def test_a_failed_reply_is_retried_and_never_stored(server, ask, tmp_path, failed, cause):
    server.choices += [failed] * 3
    with pytest.raises(UserError, match=cause) as failure:
        ask("a", attempts=2)
    assert failure.value.may_pass() and not list(tmp_path.rglob("*.json"))
    assert ask("a") == ["fine"] and len(server.seen) == 4


@pytest.mark.parametrize(
    ("given", "read"),
    [
        (choice("yes", "eos_token"), "yes"),
        (choice("yes", "STOP"), "yes"),
        (choice("yes \ud83d", "stop"), "yes ?"),
        (choice(None, "length"), "..."),
        (choice("ye", "content_filter"), "ye..."),
        (choice(None, "stop", refusal="I will not."), ""),
    ],
)
def test_what_the_model_really_said_is_paid_for_once(server, ask, given, read):
    server.choices.append(given)
    assert ask("a") == ask("a") == [read] and len(server.seen) == 1


def test_each_server_has_its_own_replies(server, ask):
    assert ask("a") == ["fine"]
    server.content = "other"
    assert ask("a", at="127.0.0.1:{}/other/v1") == ["other"]
    assert ask("a", at="127.0.0.1:{}/v1/") == ["fine"]


def test_a_reply_that_was_stored_without_its_server_is_not_used(ask, tmp_path):
    name = digest_of(body("a", max_tokens=50, temperature=0.0))
    memoised(tmp_path / name[:2] / f"{name}.json", lambda: {"text": "", "finish": "stop"})
    assert ask("a") == ["fine"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_teacher_on_this_machine_is_not_asked_through_a_proxy(server, ask, monkeypatch, host):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    ask("a", at=f"{host}:{{}}/v1")
    assert server.paths == ["/v1/chat/completions"]  # a proxy would be given the whole URL


WAITING = """
import pathlib, signal, sys
from cotrain.config.policy import Teacher
from cotrain.core.roles import Prompt
from cotrain.core.turns import Request
from cotrain.core.weights import Remote
from cotrain.engines.endpoint import EndpointSampler

signal.signal(signal.SIGINT, signal.default_int_handler)
remote = Remote(Teacher(model="big", url=sys.argv[1]), pathlib.Path(sys.argv[2]), "teacher")
sampler = EndpointSampler("big", remote)
sampler.sample([Request("teacher", Prompt("a"), "", 50, 0, 3)])
"""


def test_ctrl_c_does_not_wait_for_a_silent_teacher(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(120)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        with subprocess.Popen([sys.executable, "-c", WAITING, url, tmp_path]) as job:
            try:
                with silent.accept()[0]:
                    job.send_signal(signal.SIGINT)
                    assert job.wait(120) == -signal.SIGINT
            finally:
                job.kill()


def test_extra_body_changes_the_jobs_key_only_if_it_has_fields(tmp_path):
    def key(**settings):
        teacher = {"model": "big", "url": "http://127.0.0.1:1/v1", **settings}
        plan = plan_of(tmp_path, {"policy.sft.critiques.teacher": teacher})
        (found,) = keys(plan, "write_critiques")
        assert plan.jobs[found].spec().settings.teacher.extra_body == teacher.get("extra_body", {})
        return found

    assert key() == key(extra_body={}) != key(extra_body={"seed": None, "think": True})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"extra_body": {"top_k": 1}}, "needs a url"),
        ({"url": "http://127.0.0.1:1/v1", "extra_body": {"stream": True}}, "cannot set stream"),
    ],
)
def test_a_misplaced_extra_body_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Teacher(model="big", **settings)
