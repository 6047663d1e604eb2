"""The teacher's requests, against a server that refuses what OpenAI's reasoning models do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from cotrain.config.policy import Teacher
from cotrain.core.roles import Prompt
from cotrain.core.turns import Request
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
        reply = {"choices": [{"message": {"content": self.server.content}}]}
        self.send_response(400 if refusals else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"error": refusals[0]} if refusals else reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.seen, server.refuses, server.content = [], {}, "fine"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(server, tmp_path):
    def ask(*questions, concurrency=1, temperature=0.0, **settings):
        url = f"http://127.0.0.1:{server.server_port}/v1"
        teacher = Teacher(model="big", url=url, concurrency=concurrency, **settings)
        requests = [Request("teacher", Prompt(text), "", 50, temperature, 3) for text in questions]
        return [reply.text for reply in EndpointSampler(teacher, tmp_path).sample(requests)]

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


def test_a_reply_is_cached_under_the_digest_of_the_plain_request(server, ask, tmp_path):
    name = digest_of(body("a", max_tokens=50, temperature=0.0))
    memoised(tmp_path / name[:2] / f"{name}.json", lambda: {"text": "paid", "finish": "stop"})
    assert ask("a") == ["paid"] and not server.seen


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
