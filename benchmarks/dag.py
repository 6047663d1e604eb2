"""How long a dry run of 20 arms, 5 seeds and 10 rounds takes. The last line is JSON."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time

METHODS = ("grpo", "selfplay-1to1", "selfplay-1toN", "tango")
RATES = (1e-4, 2e-4, 3e-4, 4e-4, 5e-4)  # so that no two arms share a round


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=10)
    given = parser.parse_args()
    sweep = {"method": METHODS, "policy.optimizer.learning_rate": RATES}
    overrides = {"arms": {"grid": {"method": "grpo", "sweep": sweep}}, "only_arms": ["grid"]}
    command = [sys.executable, "-m", "cotrain.cli", "run", "--dry-run", "--configfile", "smoke"]
    with tempfile.TemporaryDirectory() as folder:
        with tempfile.NamedTemporaryFile("w", suffix=".yaml", dir=folder, delete=False) as file:
            json.dump(overrides | {"rounds": given.rounds, "seeds": [*range(given.seeds)]}, file)
        started = time.perf_counter()
        done = subprocess.run(
            [*command, file.name], cwd=folder, check=True, capture_output=True, text=True
        )
        seconds = time.perf_counter() - started
    jobs = dict(re.findall(r"(?m)^(train_round|total) +(\d+)$", done.stdout + done.stderr))
    print(json.dumps({"seconds": round(seconds, 1), **{n: int(v) for n, v in jobs.items()}}))


if __name__ == "__main__":
    main()
