"""Time a step against TRL's, and set a round's peak memory beside the doctor's estimate."""

import json
import random
from statistics import fmean
from typing import Any

from cotrain.config.study import Study
from cotrain.core.weights import Weights
from cotrain.selftest.checks import Bench, Failed, Skipped
from cotrain.selftest.models import save_random_model
from cotrain.selftest.timing import LORA_RANK, Order, TrainerFailed, time_trainer

# A GPU gets the shape of SmolLM2-135M. One core would need minutes for a step of that.
SHAPES = {
    "cuda": {"num_hidden_layers": 30, "vocab_size": 49152},
    "cpu": {"num_hidden_layers": 2, "vocab_size": 4096},
}
WIDTHS = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
PROBLEMS, PROMPT_LETTERS, NEW_TOKENS, TIMED_STEPS = 2, 100, 32, 2


def check_time(bench: Bench) -> None:
    """Time both trainers on the same steps. The times are reported, and neither is a failure."""
    rows = [{"text": text, "has_signal": True} for text in _texts(PROBLEMS * (1 + TIMED_STEPS))]
    model, seconds = _model(bench).base, {}
    for trainer, settings in (("cotrain", {}), ("trl", {"micro_batch": 8})):
        try:
            report = time_trainer(Order(trainer, model, rows, PROBLEMS, NEW_TOKENS, settings), 1)
        except TrainerFailed as error:
            raise Failed(f"the step of {trainer} failed: {error}") from None
        timed = report["steps"][1:]
        seconds[trainer] = fmean(step["seconds"] for step in timed)
        bench.details[trainer] = {
            "seconds": round(seconds[trainer], 3),
            "generated_tokens": fmean(step["generated_tokens"] for step in timed),
            "peak_bytes": report["peak_bytes"],
        }
    bench.details["speedup"] = round(seconds["trl"] / seconds["cotrain"], 2)


def check_memory(bench: Bench) -> None:
    """Run a round in this process. On a GPU, its peak must not exceed the doctor's estimate."""
    from cotrain.doctor.needs import job_need
    from cotrain.doctor.sizes import Sizes
    from cotrain.pipeline.planner import make_plan
    from cotrain.runtime.runner import run_job
    from cotrain.selftest.trainers import peak_bytes

    plan = make_plan(Study.model_validate(_study(bench)))
    jobs = [job for job in plan.jobs.values() if job.rule in ("prepare_data", "train_round")]
    for job in jobs:
        run_job(plan, job)
    need = job_need(plan, jobs[-1], Sizes(plan))
    assert need is not None
    bench.details.update(peak_bytes=peak_bytes(), doctor_estimate_bytes=round(need.gpu))
    if not bench.on_gpu:
        raise Skipped("the estimate is for a GPU, so it cannot be held against the CPU's peak")
    bench.at_most("the peak, over the doctor's estimate", peak_bytes() / need.gpu, 1)


def _study(bench: Bench) -> dict[str, Any]:
    """Describe one step with a KL term, which gives every turn a gradient."""
    file = bench.folder / "problems.json"
    rows = [{"question": text, "answer": "1"} for text in _texts(32)]
    file.write_text(json.dumps(rows), encoding="utf-8")
    problems = 16 if bench.on_gpu else PROBLEMS  # enough to fill a micro-batch
    return {
        "study": "memory",
        "results_dir": str(bench.folder / "memory"),
        "data": {"source": str(file)},
        "policy": {"model": _model(bench).base, "lora": {"rank": LORA_RANK}},
        "roles": {"generator": {"max_new_tokens": 4 * NEW_TOKENS if bench.on_gpu else NEW_TOKENS}},
        "train": {"steps_per_round": 1, "problems_per_step": problems},
        "arms": {"grpo": {"method": "grpo"}},
        "compute": {"sampler": "transformers"},
    }


def _model(bench: Bench) -> Weights:
    folder = bench.folder / "sized"
    if (folder / "tokenizer.json").exists():
        return Weights(str(folder))
    return save_random_model(folder, "llama", **WIDTHS | SHAPES[bench.device])


def _texts(count: int) -> list[str]:
    chance = random.Random(0)
    return ["".join(chance.choices("abcdefgh ", k=PROMPT_LETTERS)) + "?" for _ in range(count)]
