"""Real Snakemake and the real command line, as subprocesses."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from studies import ROOT, SMOKE

BIN = Path(sys.executable).parent
AWKWARD_NAME = """it's "a" $HOME {folder} `with` spaces; *"""


def snakemake_command(*arguments, study=SMOKE, cores=2):
    common = ["--snakefile", ROOT / "Snakefile", *(["--cores", cores] if cores else [])]
    chosen = ["--configfile", study] if study else []
    return [str(part) for part in (BIN / "snakemake", *arguments, *common, *chosen)]


def call(command, folder, succeeds=True, **options):
    """Returns all that the command printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=1500,
        **options,
    )
    assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
    return done.stdout


def snakemake(folder, *arguments, succeeds=True, **options):
    return call(snakemake_command(*arguments, **options), folder, succeeds)


def cotrain(folder, *arguments, succeeds=True):
    return call([BIN / "cotrain", *arguments], folder, succeeds)


@contextmanager
def running(command, folder, log="snakemake.log", **options):
    """Runs in the background. Leaving the block sends SIGKILL to it and to all of its children."""
    with (folder / log).open("w") as stream:
        process = subprocess.Popen(
            command, cwd=folder, stdout=stream, stderr=stream, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(condition, process=None, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process is None or process.poll() is None, "the run ended first"
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def stand_in(folder, name, script):
    """Writes a shell script under a command's name. Returns a PATH that finds it first."""
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin" / name).chmod(0o755)
    return f"{folder / 'bin'}:{os.environ['PATH']}"


def jobs_in(output):
    """The labels of the jobs that a run, or a dry run, announced."""
    return sorted(job for batch in batches_in(output) for job in batch)


def batches_in(output):
    """The labels of the jobs of each process, in the order of their announcement."""
    found = re.findall(r"(?m)^Job \d+: (\w+): (.*(?:\n    and .*)*)", output)
    return [[f"{rule}: {job}" for job in jobs.split("\n    and ")] for rule, jobs in found]
