"""How time and memory grow with the steps and the problems.

Every job runs as the workflow runs it: its script, in a fresh process. The last line is JSON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from cotrain.config.load import load_study
from cotrain.installation import bundle
from cotrain.pipeline.plan import Job, Plan
from cotrain.pipeline.planner import make_plan

SMOKE = bundle() / "config" / "smoke.yaml"
# Each with its rule, the setting that grows, and the smaller of the two sizes that are compared.
GROWTHS = {
    "steps": ("train_round", "train.steps_per_round", 40),
    "batch": ("train_round", "train.problems_per_step", 50),
    "problems": ("generate_turns", "evaluation.validation_problems", 1000),
    "grading": ("score_turns", "evaluation.validation_problems", 1000),
}


def planned(results: str, changes: dict[str, Any]) -> Plan:
    overrides = {"results_dir": results, "only_arms": "selfplay", "rounds": 1}
    always = {"data.arithmetic": {"problems": 30_000, "steps": 5}, "data.validation_size": 20_000}
    roomy = {"roles.generator.max_new_tokens": 40, "roles.evaluator.max_new_tokens": 56}
    tiny = {"policy.sft": None, "policy.lab.max_steps": 100}
    return make_plan(load_study([SMOKE], overrides | {"set": always | roomy | tiny | changes}))


def run(plan: Plan, job: Job, threads: int = 1) -> dict[str, float]:
    """Runs the job's inputs first, where they are missing."""
    for key in plan.inputs(job.key):
        if plan.entry(key).record() is None:
            run(plan, plan.jobs[key], threads)
    script = bundle() / "scripts" / f"{job.rule}.py"
    command = [sys.executable, str(script), str(plan.freeze()), job.key]
    variables = os.environ | {"OMP_NUM_THREADS": str(threads)}
    started = time.perf_counter()
    process = subprocess.Popen([*command, "--gpus=0"], env=variables, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{job.rule} failed; see {plan.entry(job.key).log}")
    seconds = time.perf_counter() - started
    return {"seconds": round(seconds, 1), "peak_mib": usage.ru_maxrss >> 10}


def growth(results: str, rule: str, setting: str, small: int) -> dict[str, Any]:
    """The job at the least size gives the fixed cost, which the ratio leaves out."""
    runs = {}
    for size in sorted({1, small, 10 * small}):
        plan = planned(results, {setting: size})
        runs[size] = run(plan, next(job for job in plan.jobs.values() if job.rule == rule))
        print(rule, setting, size, runs[size], flush=True)
    fixed, short, long = (runs[size]["seconds"] for size in (1, small, 10 * small))
    measurable = short - fixed > 2  # seconds, by which the fixed cost itself varies
    return {
        "time_ratio": round((long - fixed) / (short - fixed), 1) if measurable else None,
        "memory_ratio": round(runs[10 * small]["peak_mib"] / runs[small]["peak_mib"], 2),
        "fixed_seconds": fixed,
        "runs": runs,
    }


def main() -> None:
    parts = [*GROWTHS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--size", type=int, help="the smaller size, in place of each part's own")
    given, report = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as results:
        for part in given.parts:
            rule, setting, small = GROWTHS[part]
            report[part] = growth(results, rule, setting, given.size or small)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
