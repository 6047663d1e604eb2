"""How long a judge at a loopback endpoint takes for a batch of solutions.

The last line is JSON.
"""

import argparse
import asyncio
import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from cotrain.config.policy import Policy
from cotrain.core.play import Episode, play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.tags import parse_verdict
from cotrain.core.weights import Remote
from cotrain.engines.endpoint import EndpointSampler

REPLY = {"choices": [{"message": {"content": "<verify>correct</verify>"}}]}


class Server(ThreadingHTTPServer):
    request_queue_size = 256
    latency = 0.0


class Judge(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(self.server.latency)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(REPLY).encode())

    def log_message(self, *_: Any) -> None:
        pass


async def judge_eight(episode: Episode) -> int:
    asked = (episode.ask("judge", fields={"response": str(number)}) for number in range(8))
    return sum(parse_verdict(turn.text) is True for (turn,) in await asyncio.gather(*asked))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=8, help="with eight solutions each")
    parser.add_argument("--latency", type=float, default=0.2, help="seconds a call")
    parser.add_argument("--concurrency", type=int, default=Policy().concurrency)
    given = parser.parse_args()
    problems = [Problem(str(number), f"Question {number}") for number in range(given.problems)]
    roles = {"judge": Role(Prompt("{question} {response}"), "", "judge", 64)}
    report: dict[str, float] = {"concurrency": given.concurrency}
    with Server(("127.0.0.1", 0), Judge) as server, tempfile.TemporaryDirectory() as replies:
        server.latency = given.latency
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        remote = Remote(Policy(url=url, concurrency=given.concurrency), Path(replies), "judge")
        for name in ("seconds", "seconds_from_the_store"):
            started = time.perf_counter()
            samplers = {"judge": EndpointSampler("judge", remote)}
            report["judgments"] = sum(play_all(judge_eight, problems, roles, samplers))
            report[name] = round(time.perf_counter() - started, 2)
        server.shutdown()
    print(json.dumps(report))


if __name__ == "__main__":
    main()
