"""Run symbolic comparisons in a subprocess, which can be killed whatever it is computing."""

import atexit
import json
import os
import selectors
import signal
import subprocess
import sys
import threading
from functools import lru_cache

# Processor time, so that a busy machine gives the same grades as an idle one.
CPU_SECONDS = 3.0
# Only reached by a worker that is stuck without computing.
WALL_SECONDS = 120.0
STARTUP_SECONDS = 300.0


class WorkerError(Exception):
    """The worker gave no verdict."""


class DeadlineError(WorkerError):
    """The worker ran out of time."""


class Worker:
    """One `cotrain.grading.symbolic` process, started on demand and replaced after a failure."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def ask(self, question: str, *formulas: str) -> bool:
        request = {"question": question, "formulas": formulas, "cpu_seconds": CPU_SECONDS}
        with self._lock:
            try:
                reply = self._exchange(json.dumps(request))
            except BaseException as error:
                self.stop()  # or a late reply would answer the next question
                if isinstance(error, OSError):
                    raise WorkerError(f"cannot reach the symbolic worker: {error}") from error
                raise
        if not isinstance(reply, bool):
            raise WorkerError(reply)
        return reply

    def stop(self) -> None:
        process, self.process = self.process, None
        if process:
            with process:
                process.kill()

    def disown(self) -> None:
        """After a fork, leave the parent's worker and lock to the parent."""
        if self.process and self.process.stdin and self.process.stdout:
            self.process.stdin.close()
            self.process.stdout.close()
        self.process, self._lock = None, threading.Lock()

    def _exchange(self, request: str) -> object:
        if self.process is None or self.process.poll() is not None:
            self.stop()
            self.process = _spawn()
            try:
                _receive(self.process, STARTUP_SECONDS)
            except DeadlineError:
                raise WorkerError("the symbolic worker did not start") from None
        assert self.process.stdin
        self.process.stdin.write(f"{request}\n".encode())
        return _receive(self.process, WALL_SECONDS)


def _spawn() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "cotrain.grading.symbolic"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        # The fixed hash seed makes sympy try its rewrites in the same order on every run.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0"},
        process_group=0,  # Ctrl-C is for the parent to handle
    )


def _receive(process: subprocess.Popen[bytes], seconds: float) -> object:
    assert process.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        if not selector.select(seconds):
            raise DeadlineError
    if line := process.stdout.readline():
        return json.loads(line)
    if process.wait() == -signal.SIGPROF:
        raise DeadlineError
    raise WorkerError(f"the symbolic worker exited with status {process.returncode}")


WORKER = Worker()
atexit.register(WORKER.stop)
os.register_at_fork(after_in_child=WORKER.disown)


@lru_cache(maxsize=4096)
def equivalent(answer: str, gold: str) -> bool:
    """Whether two LaTeX formulas are mathematically equal."""
    return WORKER.ask("equivalent", answer, gold)


def parses(formula: str) -> bool:
    """Whether a LaTeX formula can be read and has a value."""
    return WORKER.ask("parses", formula)
