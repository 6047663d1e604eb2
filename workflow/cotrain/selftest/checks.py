"""What a check is given, and how it ends.

Each check has a process of its own, so a crash does not stop the others. One that takes 7 minutes
has failed, and a GPU that torch cannot use fails all of its checks with the cause.
"""

import json
import sys
import traceback
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cotrain.errors import UserError, missing_extra

# In the order that they run, each with its module and function.
CHECKS = {
    "fast-paths": ("fast_paths", "check"),
    "learning": ("runs", "check_learning"),
    "resume": ("runs", "check_resume"),
    "zero2-offload": ("runs", "check_zero2"),
    "zero3-offload": ("runs", "check_zero3"),
    "vllm": ("vllm_engine", "check"),
    "faiss": ("search", "check"),
    "step-time": ("costs", "check_time"),
    "memory": ("costs", "check_memory"),
}


class Skipped(Exception):
    """The check cannot run here, for the reason given."""


class Failed(Exception):
    """The check ran, and found a wrong result."""


@dataclass(frozen=True)
class Bench:
    """Where a check runs, and what it has measured so far."""

    device: str  # "cpu" or "cuda"
    folder: Path  # which the checks on one device share
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    def at_most(self, name: str, value: float, limit: float) -> None:
        """Record a figure, and fail if it is above the limit or is not a number."""
        self.details[name] = float(f"{value:.3g}")
        if not value <= limit:
            raise Failed(f"{name} is {value:.3g}, and should be at most {limit:.3g}")

    def at_least(self, name: str, value: float, limit: float) -> None:
        """Record a figure, and fail if it is below the limit or is not a number."""
        self.details[name] = float(f"{value:.3g}")
        if not value >= limit:
            raise Failed(f"{name} is {value:.3g}, and should be at least {limit:.3g}")


def need(package: str, extra: str) -> None:
    """Skip the check unless the package is installed."""
    if find_spec(package) is None:
        raise Skipped(str(missing_extra(package, extra)))


def run_check(name: str, bench: Bench) -> dict[str, Any]:
    """Return the check's status, with its reason and details."""
    module, function = CHECKS[name]
    status, reason = "passed", ""
    try:
        getattr(import_module(f"cotrain.selftest.{module}"), function)(bench)
    except Skipped as skipped:
        status, reason = "skipped", str(skipped)
    except (Failed, UserError) as error:
        status, reason = "failed", str(error)
    except Exception as error:
        status, reason = "failed", f"{type(error).__name__}: {error}"
        bench.details["traceback"] = traceback.format_exc()
    return {"status": status, "reason": reason, "details": bench.details}


def main() -> None:
    name, device, folder, result = sys.argv[1:]
    outcome = run_check(name, Bench(device, Path(folder)))
    Path(result).write_text(json.dumps(outcome), encoding="utf-8")
