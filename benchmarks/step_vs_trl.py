"""cotrain's training step against TRL's GRPOTrainer, in turn and in separate processes.

TRL's settings each get one trial step, and the fastest then runs as many steps as cotrain does.
The last line is JSON. docs/speed.md has the results.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from step_workloads import MODEL, SAMPLES, WORKLOADS, prompts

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

    def run(self, trainer: str, settings: Settings, steps: int, warm_up: int) -> Result | None:
        """None if these settings fail, as a large micro-batch may for want of memory."""
        rows = prompts(WORKLOADS[self.workload], warm_up + steps, self.model)
        order = vars(self) | {"trainer": trainer, "settings": settings, "rows": rows}
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self.threads))
        done = subprocess.run(
            [sys.executable, Path(__file__).with_name("step_trainers.py"), json.dumps(order)],
            env=os.environ | threads | {"HF_HUB_DISABLE_TELEMETRY": "1"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or ["killed"])[-1]
            print(f"{self.workload}: {trainer} failed with {settings}: {cause}", flush=True)
            return None
        report = json.loads(done.stdout.splitlines()[-1])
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


def matmul_peak(threads: int) -> tuple[str, float]:
    """The device, and its best rate on a large square product, with either library on a CPU."""
    import torch
    from step_trainers import clock

    from cotrain.engines.cpu import linear
    from cotrain.engines.devices import device, on_gpu, working_dtype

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
    parser.add_argument("--workload", choices=WORKLOADS, help="the default is both")
    parser.add_argument("--steps", type=int, default=2, help="timed, after one to warm up")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--trl", type=json.loads, help="an earlier run's settings, to skip trials")
    arguments = parser.parse_args()
    started = time.monotonic()
    device, peak = matmul_peak(arguments.threads)
    results = {
        name: Contest(arguments.model, name, arguments.threads).compare(
            arguments.steps, peak, arguments.trl
        )
        for name in ([arguments.workload] if arguments.workload else WORKLOADS)
    }
    first = next(iter(results.values()))
    headline = {name: first[name] for name in ("speedup", "memory_ratio", "matmul_peak_share")}
    machine = {"device": device, "threads": arguments.threads, "matmul_gflops": round(peak / 1e9)}
    print(f"finished in {(time.monotonic() - started) / 60:.0f} minutes")
    print(json.dumps(headline | machine | results))


if __name__ == "__main__":
    main()
