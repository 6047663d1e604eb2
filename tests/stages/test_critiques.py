import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from cotrain.core.tags import parse_verdict
from cotrain.engines.endpoint import EndpointUnavailable
from cotrain.errors import UserError
from studies import digests, folders, keys, plan_of, run

KEY = "sk-only-for-this-test"


class Teacher(BaseHTTPRequestHandler):
    """Accepts even answers, so it is often wrong. It first plays out the server's `failures`."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        status = self.server.failures.pop(0) if self.server.failures else 200
        even = any(f"<answer> {n} " in body["messages"][0]["content"] for n in (0, 2, 4))
        content = f"ok\n<verify>{'correct' if even else 'incorrect'}</verify>"
        reply = {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]}
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(reply if status == 200 else {"refused": KEY}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("TEACHER_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Teacher) as server:
        server.seen, server.failures = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def taught_by(server, results, **settings):
    url = f"http://127.0.0.1:{server.server_port}/v1"
    teacher = {"model": "big", "url": url, "api_key_env": "TEACHER_KEY", "concurrency": 2}
    return plan_of(results, {"policy.sft.critiques.teacher": teacher | settings})


def checked_counts(plan):
    (folder,) = folders(plan, "write_critiques")
    critiques = pd.read_parquet(folder / "critiques.parquet")
    assert critiques.critique.map(parse_verdict).tolist() == critiques.right.tolist()
    assert critiques.right.sum() * 2 == len(critiques) > 0
    return json.loads((folder / "counts.json").read_text())


def test_rules_write_true_and_balanced_critiques(results):
    counts = checked_counts(plan_of(results))
    assert counts["kept"] == 2 * min(counts["true_of_right"], counts["true_of_wrong"])


def test_the_solver_is_by_default_the_generator_after_its_own_sft(results):
    arms = {
        "mix": {"method": "sft"},
        "solo": {"method": "sft", "policy": {"sft": {"data": "generator"}}},
    }
    plan = plan_of(results, {"policy.sft.critiques.solver": "sft"}, arms=arms)
    solver = plan.jobs[keys(plan, "write_critiques")[0]].spec().solver
    assert solver == plan.snapshots[1].policies["shared"]


def test_a_local_model_can_teach(results, model_folder):
    teacher = {"model": str(model_folder), "chat": False, "max_new_tokens": 26, "temperature": 1}
    plan = plan_of(results, {"policy.sft.critiques.teacher": teacher})
    run(plan, through="sft")
    assert checked_counts(plan)["untrue_verdict"] > 0


def test_an_endpoint_is_retried_and_each_reply_is_fetched_once(results, server):
    server.failures += [429, 503]
    plan = taught_by(server, results)
    run(plan, through="sft")
    counts, expected = checked_counts(plan), digests(plan, "write_critiques")
    assert counts["untrue_verdict"] > 0
    assert len(server.seen) == counts["responses"] + 2
    assert {seen[:2] for seen in server.seen} == {("/v1/chat/completions", f"Bearer {KEY}")}

    run(plan, through="sft", rerun=keys(plan, "write_critiques"))
    assert len(server.seen) == counts["responses"] + 2
    assert digests(plan, "write_critiques") == expected
    assert not any(KEY.encode() in f.read_bytes() for f in results.rglob("*") if f.is_file())


def test_a_refused_key_is_final_and_is_not_shown(results, server):
    server.failures += [401] * 200
    with pytest.raises(UserError, match="answered 401") as failure:
        run(taught_by(server, results), through="sft")
    assert KEY not in str(failure.value)
    assert len(server.seen) == len({json.dumps(seen) for seen in server.seen})


def test_an_outage_leaves_the_job_to_be_retried(results, server):
    server.failures += [500] * 200
    with pytest.raises(EndpointUnavailable):
        run(taught_by(server, results, attempts=2), through="sft")


def test_one_class_alone_is_refused_with_the_counts(results):
    with pytest.raises(UserError, match=r"0 right and \d+ wrong ones got a true critique"):
        run(plan_of(results, {"roles.generator.max_new_tokens": 2}), through="sft")
