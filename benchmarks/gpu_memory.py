"""Run SFT, a round and an evaluation at real sizes, and set each peak beside the doctor's estimate.

It is meant for a GPU, and has run only on a CPU, with the case `tiny`.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from gpu_shapes import random_model

from cotrain.config.study import Study
from cotrain.doctor.findings import GB
from cotrain.doctor.needs import job_need
from cotrain.doctor.sizes import Sizes
from cotrain.installation import bundle
from cotrain.pipeline.planner import make_plan

LORA = {"rank": 16}
CASES: dict[str, tuple[str, dict[str, int] | None, dict[str, Any]]] = {
    "1.5b-lora": ("1.5b", LORA, {}),
    "1.5b-full": ("1.5b", None, {}),
    "1.5b-zero2": ("1.5b", None, {"sharding": "zero2"}),
    "1.5b-zero3-offload": ("1.5b", None, {"sharding": "zero3", "offload": True}),
    "7b-lora": ("7b", LORA, {}),
    "tiny": ("tiny", LORA, {}),
}
RULES = ("train_sft", "train_round", "generate_turns")  # the first job of each is measured
PROMPT_TOKENS, NEW_TOKENS = 200, 256


def study_of(case: str, scratch: Path, results: str) -> Study:
    """Describe two steps, so that Adam's moments exist. The KL term gives every turn a gradient."""
    shape, lora, compute = CASES[case]
    chance, file = random.Random(0), Path(results, "problems.json")

    def text(tokens: int) -> str:
        return "".join(chance.choices("abcdefgh", k=tokens))

    rows = [
        {"question": text(PROMPT_TOKENS), "solution": text(NEW_TOKENS), "answer": "1"}
        for _ in range(200)
    ]
    file.write_text(json.dumps(rows), encoding="utf-8")
    sft = {"steps": 2, "batch_size": 16, "max_length": 1024}
    return Study.model_validate(
        {
            "study": "memory",
            "results_dir": results,
            "rounds": 1,
            "data": {"source": str(file), "validation_size": 64, "test_size": 64},
            "policy": {"model": random_model(shape, scratch), "lora": lora, "sft": sft},
            "roles": {"generator": {"max_new_tokens": NEW_TOKENS}},
            "train": {"steps_per_round": 2, "problems_per_step": 8, "samples": 8},
            "arms": {"grpo": {"method": "grpo"}},
            "evaluation": {"samples": 1},
            "compute": {"sampler": "transformers", **compute},
            "resources": {"models": {"gpu": 1, "threads": 4}},
        }
    )


def measure(case: str, scratch: Path) -> None:
    with tempfile.TemporaryDirectory(dir=scratch) as results:
        plan = make_plan(study_of(case, scratch, results))
        for rule in ("prepare_data", *RULES):
            job = next(job for job in plan.jobs.values() if job.rule == rule)
            script = bundle() / "scripts" / f"{rule}.py"
            gpus = f"--gpus={plan.resources[rule].gpu}"
            subprocess.run([sys.executable, script, plan.freeze(), job.key, gpus], check=True)
            log = "\n".join(plan.entry(job.key).log_lines())
            peak = re.search(r"peak GPU memory: (.*)", log)
            if need := job_need(plan, job, Sizes(plan)):
                found = peak[1] if peak else "no GPU"
                print(f"{case} {rule}: estimate {need.gpu / GB:.1f} GB; {found}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES)[:-1], help=", ".join(CASES))
    parser.add_argument("--models", type=Path, help="a folder that keeps the models between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases:
            measure(case, arguments.models or Path(scratch))


if __name__ == "__main__":
    main()
