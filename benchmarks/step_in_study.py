"""A step of work that TRL has no trainer for, as a study's job takes it. The last line is JSON."""

import argparse
import json
import tempfile
from typing import Any

from scaling import run
from step_workloads import MODEL

from cotrain.config.load import load_study
from cotrain.installation import bundle
from cotrain.pipeline.planner import make_plan
from cotrain.progress import last_reading
from cotrain.store.atomic import read_json

# Changes to config/lab/tango-sweeps.yaml. The generator learns from the first step.
ALWAYS = {"arms": {"tango": {"method": "tango", "options": {"warmup_steps": 0}}}}
WORKLOADS: dict[str, dict[str, Any]] = {
    "tango": {
        "data": {"source": "gsm8k"},
        "policy": {"model": MODEL, "lora": {"rank": 16}},
        "roles.generator": {"chat": True, "max_new_tokens": 128},
        "roles.evaluator": {"chat": True, "max_new_tokens": 128},
        # A KL term, so that a turn without advantage is not skipped: this model earns little.
        "train": {"steps_per_round": 2, "problems_per_step": 2, "samples": 8},
        "compute": {},
    },
    "lab": {"policy.lab.max_steps": 300, "train.steps_per_round": 20},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--set", type=json.loads, default={}, help="further changes to the study")
    given = parser.parse_args()
    changes = ALWAYS | WORKLOADS[given.workload] | given.set
    sections = dict.fromkeys(name for name in changes if "." not in name)  # replaced whole
    with tempfile.TemporaryDirectory() as results:
        overrides = {"results_dir": results, "seeds": [0], "rounds": 1}
        study = bundle() / "config" / "lab" / "tango-sweeps.yaml"
        plan = make_plan(load_study([study], overrides | sections | {"set": changes}))
        job = next(job for job in plan.jobs.values() if job.rule == "train_round")
        peak, entry = run(plan, job, given.threads)["peak_mib"], plan.entry(job.key)
        reading = last_reading(entry.log_lines())
        assert reading
        tokens = read_json(entry.folder / "counts.json")["generated_tokens"] // reading.done
    print(json.dumps({"seconds": reading.pace, "generated_tokens": tokens, "peak_mib": peak}))


if __name__ == "__main__":
    main()
