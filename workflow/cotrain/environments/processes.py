"""The pool's end of its workers: start them, exchange batches under a time-out, and stop them."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from cotrain.environments.worker import KILL_SECONDS, Request
from cotrain.errors import UserError

SETUP_SECONDS = 120.0  # the least that building an instance, or listing variations, is allowed
CLOSE_SECONDS = 5.0


class WorkerError(UserError):
    """A worker raised a UserError, or failed in a way that a restart did not mend."""

    def __init__(self, message: str, passing: bool) -> None:
        super().__init__(message)
        self._passing = passing

    def may_pass(self) -> bool:
        return self._passing


@dataclass
class Answer:
    """The values of a batch's requests, up to the one that failed, if any did."""

    values: list[Any] = field(default_factory=list)
    failure: str | None = None


class Worker:
    """One `cotrain.environments.worker`, started on demand and killed after a failure."""

    channel: Connection

    def __init__(self, target: str, options: Mapping[str, Any], timeout: float) -> None:
        self._introduction = (target, dict(options))
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: Sequence[Request] = ()
        self.answer = Answer()
        self.deadline = 0.0

    @property
    def busy(self) -> bool:
        return self.answer.failure is None and len(self.answer.values) < len(self._requests)

    def begin(self, requests: Sequence[Request]) -> None:
        if self._process is None:
            self._start()
        self._requests, self.answer = requests, Answer()
        self._send(requests)
        self.deadline = time.monotonic() + self._allowance()

    def receive(self) -> None:
        """Take the reply to the next request."""
        try:
            kind, value = self.channel.recv()
        except (EOFError, OSError):
            kind, value = "exception", _describe_exit(self.kill())
        if kind == "user error":
            raise WorkerError(*value)
        if kind == "exception":
            self.answer.failure = value
        else:
            self.answer.values.append(value)
        if self.busy:
            self.deadline = time.monotonic() + self._allowance()

    def time_out(self) -> None:
        self.answer.failure = f"it gave no answer within {self._allowance():g} s"

    def hang_up(self) -> None:
        """Have it close its environments and exit."""
        if self._process:
            self._send(None)

    def wait(self, deadline: float) -> None:
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(max(0, deadline - time.monotonic()))

    def kill(self) -> int:
        """End it with all its descendants, and return its exit status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        process.terminate()  # its guard does the killing
        with suppress(subprocess.TimeoutExpired):
            process.wait(2 * KILL_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # in case the guard itself was killed
        self.channel.close()
        return process.wait()

    def _start(self) -> None:
        self.channel, theirs = Pipe()
        with theirs:
            program = [sys.executable, "-P", "-u", "-m", "cotrain.environments.worker"]
            self._process = subprocess.Popen(
                [*program, str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what it prints goes to our standard error
                pass_fds=[theirs.fileno()],
                # The fixed hash seed keeps the order of sets, which a replay may depend on.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0"},
                start_new_session=True,  # the guard must survive a kill of our process group
            )
        self._send(self._introduction)

    def _send(self, message: object) -> None:
        with suppress(OSError):  # `receive` says how the process ended
            self.channel.send(message)

    def _allowance(self) -> float:
        _, method, _ = self._requests[len(self.answer.values)]
        is_setup = method in ("build", "variations")
        return max(self._timeout, SETUP_SECONDS) if is_setup else self._timeout


def exchange(batches: Mapping[Worker, Sequence[Request]]) -> dict[Worker, Answer]:
    """Have the workers serve their batches in parallel. Those that fail are killed."""
    for worker, requests in batches.items():
        worker.begin(requests)
    while busy := [worker for worker in batches if worker.busy]:
        # Taken before polling, so that a pause of this process never counts against a worker.
        now = time.monotonic()
        patience = min(60.0, *(worker.deadline - now for worker in busy))
        ready = wait([worker.channel for worker in busy], patience)
        for worker in busy:
            if worker.channel in ready:
                worker.receive()
            elif worker.deadline <= now:
                worker.time_out()
            if worker.answer.failure is not None:
                worker.kill()
    return {worker: worker.answer for worker in batches}


def stop(workers: Sequence[Worker], *, gently: bool) -> None:
    try:
        if gently:
            deadline = time.monotonic() + CLOSE_SECONDS
            for worker in workers:
                worker.hang_up()
            for worker in workers:
                worker.wait(deadline)
    finally:
        for worker in workers:
            worker.kill()


def _describe_exit(status: int) -> str:
    with suppress(ValueError):
        name = signal.Signals(-status if status < 0 else status - 128).name
        return f"its process was ended by {name}"
    return f"its process exited with status {status}"
