"""Give cotrain and TRL the same GRPO steps, each in a process of its own.

`cotrain selftest` and `benchmarks/step_vs_trl.py` both measure with this.
"""

import json
import os
import subprocess
import sys
import zlib
from dataclasses import asdict, dataclass
from typing import Any

from cotrain.engines.heap import WITHOUT_THREAD_CACHE
from cotrain.engines.nvidia import gpus_are_hidden, has_gpu

LORA_RANK, LORA_ALPHA, LEARNING_RATE = 16, 32, 1e-5
SAMPLES = 8


class TrainerFailed(Exception):
    pass


@dataclass(frozen=True)
class Order:
    trainer: str  # "cotrain" or "trl"
    model: str
    rows: list[dict[str, Any]]  # each with a `text`, and whether its group `has_signal`
    problems_per_step: int
    max_new_tokens: int
    settings: dict[str, Any]  # the trainer's own
    cpu_bf16: bool = False


def time_trainer(order: Order, threads: int) -> dict[str, Any]:
    """Return the figures of all `steps`, and the process's `peak_bytes`."""
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    if order.trainer == "cotrain" and (gpus_are_hidden() or not has_gpu()):  # as in a round's job
        limits |= WITHOUT_THREAD_CACHE
    done = subprocess.run(
        [sys.executable, "-P", "-m", "cotrain.selftest.trainers"],
        input=json.dumps(asdict(order)),
        env=os.environ | limits | {"HF_HUB_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise TrainerFailed((done.stderr.strip().splitlines() or ["killed"])[-1])
    return dict(json.loads(done.stdout.splitlines()[-1]))


def reward(token_ids: list[int], has_signal: bool) -> float:
    """Return a reward that costs nothing, and differs between any two responses or none."""
    return zlib.crc32(repr(token_ids).encode()) / 2**32 if has_signal else 0
