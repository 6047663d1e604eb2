"""Run every check on each device, print the outcomes as they come, and write them as JSON."""

import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from cotrain.errors import UserError, suggest
from cotrain.selftest.checks import CHECKS
from cotrain.store.atomic import atomic
from cotrain.store.formats import versioned

HANG_SECONDS = 420  # a check that takes longer has failed
PACKAGES = (
    "cotrain", "torch", "transformers", "accelerate", "peft", "trl", "snakemake", "deepspeed",
    "vllm", "flash-attn", "faiss-cpu", "faiss-gpu",
)  # fmt: skip
_OFFLINE_AND_QUIET = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "DO_NOT_TRACK": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "OMP_NUM_THREADS": "1",  # which is fastest for tiny models, and repeats bit for bit
}

Outcome = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """A device, with the precision that cotrain trains in there."""

    device: str
    precision: str
    model: str  # of the processor or the card
    absence: str = ""  # why no check can run on it
    is_broken: bool = False  # whether that is a fault


def selftest(output: Path | None, only: Sequence[str] = ()) -> bool:
    """Return whether no check failed."""
    for name in only:
        if name not in CHECKS:
            raise UserError(f"--only: there is no check '{name}'; {suggest(name, CHECKS)}")
    if output and output.is_dir():
        raise UserError(f"--output: {output} is a folder; name a file")
    with (
        tempfile.TemporaryDirectory(prefix="cotrain-selftest-") as scratch,
        atomic(output.absolute() if output else Path(scratch, "report")) as file,
        file.open("w", encoding="utf-8") as stream,  # now, so that a bad place costs no time
    ):
        report = _report(Path(scratch), [name for name in CHECKS if name in (only or CHECKS)])
        json.dump(versioned("selftest", report), stream, indent=2)
    counts = Counter(check["status"] for check in report["checks"])
    summary = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
    print(f"{summary} in {report['seconds']} s" + f"; wrote {output}" * bool(output))
    return not counts["failed"]


def _report(scratch: Path, names: Sequence[str]) -> dict[str, Any]:
    started, targets = time.monotonic(), [_gpu(), Target("cpu", "float32", platform.machine())]
    runner = _Runner(scratch)

    def run_on(target: Target) -> list[Outcome]:
        return [runner.run(name, target) for name in names]

    with ThreadPoolExecutor(len(targets)) as pool:  # the CPU's checks need only one core
        try:
            checks = [outcome for own in pool.map(run_on, targets) for outcome in own]
        finally:
            runner.stop()
    versions = {name: found.version for name in PACKAGES for found in distributions(name=name)}
    return {
        "checks": checks,
        "seconds": round(time.monotonic() - started),
        "devices": {target.device: target.model for target in targets if not target.absence},
        "versions": {"python": platform.python_version(), **versions},
    }


def _gpu() -> Target:
    import torch

    from cotrain.engines.devices import check_gpu, on_gpu, working_dtype

    try:
        check_gpu()
    except UserError as error:
        return Target("cuda", "bfloat16", "", str(error), is_broken=True)
    if not on_gpu():
        return Target("cuda", "bfloat16", "", "no GPU is visible")
    precision = str(working_dtype()).removeprefix("torch.")
    return Target("cuda", precision, torch.cuda.get_device_name())


class _Runner:
    """Gives each check a process group, so that its crash or its hang ends that check alone."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._groups: set[int] = set()
        self._stopped = False

    def run(self, name: str, target: Target) -> Outcome:
        started = time.monotonic()
        if target.absence or self._stopped:
            status = "failed" if target.is_broken else "skipped"
            found = {"status": status, "reason": target.absence, "details": {}}
        else:
            found = self._in_a_process(name, target)
        outcome = {
            "name": f"{name} ({target.device}, {target.precision})",
            **found,
            "seconds": round(time.monotonic() - started),
        }
        if not self._stopped:
            reason = f": {found['reason']}" * bool(found["reason"])
            print(f"{found['status']:<8}{outcome['name']}{reason}\n", end="", flush=True)
        return outcome

    def stop(self) -> None:
        self._stopped = True
        for group in list(self._groups):
            _kill(group)

    def _in_a_process(self, name: str, target: Target) -> Outcome:
        folder = self._scratch / target.device
        folder.mkdir(exist_ok=True)
        result, log = folder / f"{name}.json", folder / f"{name}.log"
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if target.device == "cpu" else {}
        arguments = [name, target.device, str(folder), str(result)]
        with log.open("wb") as stream:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "cotrain.selftest", *arguments],
                cwd=folder,
                env=os.environ | _OFFLINE_AND_QUIET | hidden,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        self._groups.add(process.pid)
        try:
            reason = f"its process ended with the status {process.wait(HANG_SECONDS)}"
        except subprocess.TimeoutExpired:
            reason = f"it did not end in {HANG_SECONDS} seconds"
        _kill(process.pid)
        process.wait()
        self._groups.remove(process.pid)
        outcome: Outcome = {"status": "failed", "reason": reason, "details": {}}
        if result.exists():
            outcome = json.loads(result.read_text(encoding="utf-8"))
        if outcome["status"] == "failed":
            outcome["details"]["output"] = log.read_text("utf-8", errors="replace")[-6000:]
        return outcome


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
