"""MBPP's reference solutions graded a second, with a thread for each core. The last line is JSON.

Every reference should pass, so any that does not is printed with its cause.
"""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cotrain.config.sandbox import Sandbox
from cotrain.errors import one_message
from cotrain.sandbox import Outcome, check, run_tests


def grade(problem: dict[str, Any]) -> Outcome:
    setup = "\n".join(problem["test_imports"])
    return run_tests(problem["code"], setup, problem["test_list"], Sandbox())


def main() -> None:
    data = Path(os.environ.get("COTRAIN_DATA", "."))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, default=data / "mbpp" / "sanitized.jsonl")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--programs", type=int, help="the default is all")
    options = parser.parse_args()
    problems = [json.loads(line) for line in options.file.read_text().splitlines()]
    problems = problems[: options.programs]
    check(Sandbox())

    began = time.perf_counter()
    with ThreadPoolExecutor(options.threads) as pool:
        outcomes = list(pool.map(grade, problems))
    seconds = time.perf_counter() - began

    for problem, outcome in zip(problems, outcomes, strict=True):
        if outcome.status != "passed":
            print(f"task {problem['task_id']}: {outcome.status}: {outcome.detail}")
    summary = {
        "programs": len(problems),
        "passed": sum(outcome.status == "passed" for outcome in outcomes),
        "threads": options.threads,
        "programs_a_second": round(len(problems) / seconds, 1),
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    with one_message():
        main()
