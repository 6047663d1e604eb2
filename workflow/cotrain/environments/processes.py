"""The pool's end of its workers: start them, exchange batches under a time-out, and stop them."""

import os
import pickle
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cotrain.environments.worker import KILL_SECONDS, LENGTH, Request
from cotrain.errors import UserError

SETUP_SECONDS = 120.0  # the least that building an instance, or listing variations, is allowed
CLOSE_SECONDS = 5.0


class RelayedError(UserError):
    """A UserError from inside a worker."""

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

    channel: socket.socket

    def __init__(self, target: str, options: Mapping[str, Any], timeout: float) -> None:
        self._introduction = pickle.dumps((target, dict(options)))
        self._timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._requests: Sequence[Request] = ()
        self._unsent = bytearray()
        self._unread = bytearray()
        self.answer = Answer()
        self.deadline = 0.0

    @property
    def busy(self) -> bool:
        return self.answer.failure is None and len(self.answer.values) < len(self._requests)

    @property
    def events(self) -> int:
        return selectors.EVENT_WRITE if self._unsent else selectors.EVENT_READ

    def begin(self, requests: Sequence[Request]) -> None:
        if self._process is None:
            self._start()
        self._requests, self.answer = requests, Answer()
        self._unsent += pickle.dumps(requests)
        self.deadline = time.monotonic() + self._allowance()

    def advance(self) -> None:
        """Send or receive what the channel is ready for."""
        try:
            if self._unsent:
                del self._unsent[: self.channel.send(self._unsent)]
            elif received := self.channel.recv(1 << 16):
                self._unread += received
                self._take_replies()
            else:
                raise ConnectionResetError
        except BlockingIOError:
            return
        except ConnectionError:
            self.answer.failure = _describe_exit(self.kill())
        if self.busy:
            self.deadline = time.monotonic() + self._allowance()

    def time_out(self) -> None:
        self.answer.failure = f"it gave no answer within {self._allowance():g} s"

    def hang_up(self) -> None:
        """Have it close its environments and exit."""
        if self._process:
            with suppress(OSError):
                self.channel.shutdown(socket.SHUT_WR)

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
        self.channel, theirs = socket.socketpair()
        self.channel.setblocking(False)
        self._unsent, self._unread = bytearray(self._introduction), bytearray()
        with theirs:
            theirs.setblocking(True)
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

    def _allowance(self) -> float:
        _, method, _ = self._requests[len(self.answer.values)]
        is_setup = method in ("build", "variations")
        return max(self._timeout, SETUP_SECONDS) if is_setup else self._timeout

    def _take_replies(self) -> None:
        while len(self._unread) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < end:
                return
            kind, value = pickle.loads(self._unread[LENGTH.size : end])
            del self._unread[:end]
            if kind == "user error":
                raise RelayedError(*value)
            if kind == "exception":
                self.answer.failure = value
            else:
                self.answer.values.append(value)


def exchange(batches: Mapping[Worker, Sequence[Request]]) -> dict[Worker, Answer]:
    """Have the workers serve their batches in parallel. Those that fail are killed."""
    for worker, requests in batches.items():
        worker.begin(requests)
    while busy := [worker for worker in batches if worker.busy]:
        with selectors.DefaultSelector() as selector:
            for worker in busy:
                selector.register(worker.channel, worker.events, worker)
            # Taken before polling, so that a pause of this process never counts against a worker.
            now = time.monotonic()
            patience = min(60.0, *(worker.deadline - now for worker in busy))
            ready = {key.data for key, _ in selector.select(patience)}
        for worker in busy:
            if worker in ready:
                worker.advance()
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
