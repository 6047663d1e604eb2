"""How long a large study's dry run takes, and how many jobs it has. The last line is JSON."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from typing import Any

METHODS = ("grpo", "selfplay-1to1", "selfplay-1toN", "tango")
RATES = (1e-4, 2e-4, 3e-4, 4e-4, 5e-4)  # so that no two arms share a round
GRID = {"method": "grpo", "sweep": {"method": METHODS, "policy.optimizer.learning_rate": RATES}}
# Changes to the smoke study, whose self-play arm has cross-play.
SHAPES: dict[str, dict[str, Any]] = {
    "wide": {"arms": {"grid": GRID}, "only_arms": ["grid"], "seeds": [*range(5)], "rounds": 10},
    "long": {"rounds": 200},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES, nargs="?", default="wide")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--rounds", type=int)
    given = parser.parse_args()
    sizes = {"rounds": given.rounds, "seeds": [*range(given.seeds or 0)]}
    overrides = SHAPES[given.shape] | {name: size for name, size in sizes.items() if size}
    command = [sys.executable, "-m", "cotrain.cli", "run", "--dry-run", "--configfile", "smoke"]
    with tempfile.TemporaryDirectory() as folder:
        with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=folder, delete=False) as file:
            json.dump(overrides, file)
        started = time.perf_counter()
        done = subprocess.run(
            [*command, file.name], cwd=folder, check=True, capture_output=True, text=True
        )
        seconds = time.perf_counter() - started
    counted = r"(?m)^(train_round|judge_turns|total) +(\d+)$"
    jobs = dict(re.findall(counted, done.stdout + done.stderr))
    print(json.dumps({"seconds": round(seconds, 1), **{n: int(v) for n, v in jobs.items()}}))


if __name__ == "__main__":
    main()
