"""cotrain's training step against TRL's GRPOTrainer, in turn and in separate processes.

TRL's settings each get one trial step, and the fastest then runs as many steps as cotrain does.
The last line is JSON. docs/speed.md has the results.

Its micro-batch doubles from 1 until two sizes in a row are no faster, which takes half an hour.
Each trainer takes one step to warm up. Memory is the peak resident size, or on a GPU torch's peak
allocation. The share of the peak divides the necessary arithmetic by the time, and by the machine's
best rate on a large square product. Necessary are the products with weights, with each prompt once,
nothing recomputed, and no update for turns without signal.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from step_workloads import MODEL, WORKLOADS, prompts

from cotrain.selftest.timing import SAMPLES, Order, TrainerFailed, time_trainer

Settings = dict[str, Any]


@dataclass(frozen=True)
class Result:
    settings: Settings
    means: dict[str, float]  # over the timed steps
    spread: tuple[float, float]  # their least and most seconds
    peak_gib: float

    @property
    def seconds(self) -> float:
        return self.means["seconds"]

    def update_seconds(self) -> float:
        return self.seconds - self.means["sampling_seconds"]

    def summary(self) -> dict[str, Any]:
        means = {name: round(value, 2) for name, value in self.means.items() if name != "flop"}
        spread = [round(seconds, 2) for seconds in self.spread]
        return {**self.settings, **means, "spread": spread, "peak_gib": round(self.peak_gib, 2)}


@dataclass(frozen=True)
class Contest:
    model: str
    workload: str
    threads: int
    bf16: bool

    def run(self, trainer: str, settings: Settings, steps: int, warm_up: int) -> Result | None:
        """None if these settings fail, as a large micro-batch may for want of memory."""
        workload = WORKLOADS[self.workload]
        rows = prompts(workload, warm_up + steps, self.model)
        size = len(workload.groups), workload.max_new_tokens
        order = Order(trainer, self.model, rows, *size, settings, self.bf16)
        try:
            report = time_trainer(order, self.threads)
        except TrainerFailed as error:
            print(f"{self.workload}: {trainer} failed with {settings}: {error}", flush=True)
            return None
        timed = report["steps"][warm_up:]
        means = {name: fmean(step[name] for step in timed) for name in timed[0]}
        seconds = [step["seconds"] for step in timed]
        result = Result(settings, means, (min(seconds), max(seconds)), report["peak_bytes"] / 2**30)
        print(f"{self.workload}: {trainer} {result.summary()}", flush=True)
        return result

    def tune_trl(self) -> tuple[Settings, Result]:
        """Its fastest settings, and its leanest run.

        Sampling and the update do not affect each other, so one trial can try a setting of each.
        The micro-batch doubles until two sizes in a row have been no faster.
        """
        turns = len(WORKLOADS[self.workload].groups) * SAMPLES
        trials: list[Result] = []
        for size in (size for size in (1, 2, 4, 8, 16) if turns % size == 0):
            if trial := self.run("trl", {"micro_batch": size}, 1, warm_up=0):
                trials.append(trial)
            if min(trials, key=Result.update_seconds) not in trials[-2:]:
                break
        lean = {"micro_batch": 1, "recompute": True, "cache_implementation": "static"}
        trials += filter(None, [self.run("trl", lean, 1, warm_up=0)])
        update = min(trials, key=Result.update_seconds).settings
        sampling = min(trials, key=lambda trial: trial.means["sampling_seconds"]).settings
        fastest = update | {"cache_implementation": sampling.get("cache_implementation")}
        return fastest, min(trials, key=lambda trial: trial.peak_gib)

    def compare(self, steps: int, peak_flops: float, known: Settings | None) -> dict[str, Any]:
        settings, leanest = (known, None) if known else self.tune_trl()
        fastest = self.run("trl", settings, steps, warm_up=1)
        ours = self.run("cotrain", {}, steps, warm_up=1)
        if ours is None or fastest is None:
            sys.exit(1)
        return {
            "speedup": round(fastest.seconds / ours.seconds, 2),
            "memory_ratio": round(ours.peak_gib / fastest.peak_gib, 2),
            "matmul_peak_share": round(ours.means["flop"] / ours.seconds / peak_flops, 2),
            "cotrain": ours.summary(),
            "trl_fastest": fastest.summary(),
            "trl_leanest": leanest.summary() if leanest else None,
        }


def matmul_peak(threads: int, bf16: bool) -> tuple[str, float]:
    """The device, and its best rate on a large square product, with either library on a CPU."""
    import torch

    from cotrain.engines.cpu import linear
    from cotrain.engines.devices import choose_cpu_precision, device, on_gpu, working_dtype
    from cotrain.selftest.trainers import clock

    choose_cpu_precision(bf16)
    torch.set_num_threads(threads)
    size = 8192 if on_gpu() else 2048
    matrix = torch.randn(size, size, dtype=working_dtype(), device=device())
    best = float("inf")
    libraries: list[Callable[..., Any]] = [torch.nn.functional.linear, linear]
    for multiply in libraries * 10:
        started = clock()
        multiply(matrix, matrix)
        best = min(best, clock() - started)
    return torch.cuda.get_device_name() if on_gpu() else "cpu", 2 * size**3 / best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, help="the default is the first two")
    parser.add_argument("--steps", type=int, default=2, help="timed, after one to warm up")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--bf16", action="store_true", help="for both trainers, on a CPU")
    parser.add_argument("--trl", type=json.loads, help="an earlier run's settings, to skip trials")
    arguments = parser.parse_args()
    started = time.monotonic()
    device, peak = matmul_peak(arguments.threads, arguments.bf16)
    results = {
        name: Contest(arguments.model, name, arguments.threads, arguments.bf16).compare(
            arguments.steps, peak, arguments.trl
        )
        for name in ([arguments.workload] if arguments.workload else ("headline", "realistic"))
    }
    first = next(iter(results.values()))
    headline = {name: first[name] for name in ("speedup", "memory_ratio", "matmul_peak_share")}
    machine = {"device": device, "threads": arguments.threads, "matmul_gflops": round(peak / 1e9)}
    print(f"finished in {(time.monotonic() - started) / 60:.0f} minutes")
    print(json.dumps(headline | machine | results))


if __name__ == "__main__":
    main()
