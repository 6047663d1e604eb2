"""What a study costs besides its work: an earlier commit's smoke study, under its code and ours.

The two take turns, each in a new folder, and then run again with nothing to do. The last line is
JSON, and has the least of each time.
"""

import argparse
import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from cotrain.installation import bundle

RELEASE = "3ecdda7"


def check_out(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "-C", bundle(), "archive", commit])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def timed(code: Path, study: Path, target: str, cores: int) -> dict[str, float]:
    compileall.compile_dir(code / "workflow", quiet=1)  # as an installation has it
    python, flags = (
        [sys.executable, "-P", "-m"],
        [target, f"--cores={cores}", f"--configfile={study}"],
    )
    cotrain = [*python, "cotrain.cli", "run", *flags]
    snakemake = [*python, "snakemake", *flags, f"--snakefile={code / 'Snakefile'}"]
    commands = {"smoke": cotrain, "up_to_date": cotrain, "up_to_date_by_snakemake": snakemake}
    variables, seconds = os.environ | {"PYTHONPATH": str(code / "workflow")}, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, command in commands.items():
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
            seconds[name] = round(time.perf_counter() - started, 2)
    print(code, seconds, flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default=RELEASE)
    parser.add_argument("--target", default="all")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        earlier = check_out(given.commit, Path(folder))
        study = earlier / "config" / "smoke.yaml"
        runs = [
            timed(code, study, given.target, given.cores)
            for code in [earlier, bundle()] * given.repeats
        ]
    report = {}
    for name in runs[0]:
        before, now = (min(run[name] for run in runs[side::2]) for side in (0, 1))
        report[name] = {"before": before, "now": now, "ratio": round(now / before, 2)}
    print(json.dumps(report))


if __name__ == "__main__":
    main()
