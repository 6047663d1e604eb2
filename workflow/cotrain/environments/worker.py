"""The program of a worker: one process that serves environments, under one that guards it.

The guard runs no code of the environment, so nothing that happens there can keep it from
ending the whole tree when the server dies, when it is told to, or when the pool's process is gone.
"""

import ctypes
import os
import signal
import sys
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from multiprocessing.connection import Connection
from typing import Any

from cotrain.environments.checks import CheckedEnvironment
from cotrain.errors import UserError

Request = tuple[int, str, str]  # slot, method or "build", argument

POLL_SECONDS = 0.05
KILL_SECONDS = 10.0  # only reached by a process that is stuck in the kernel
_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def serve(channel: Connection) -> None:
    """Answer batches of requests until the pool sends None, or is gone."""
    environments: dict[int, CheckedEnvironment] = {}
    with suppress(EOFError, OSError):
        target, options = channel.recv()
        while batch := channel.recv():
            for request in batch:
                kind, value = _answer(request, environments, target, options)
                # Sent at once: this tells the pool which call is running, and survives a crash.
                channel.send((kind, value))
                if kind != "value":
                    break
    for environment in environments.values():
        try:
            environment.close()
        except Exception:
            traceback.print_exc()


def _answer(
    request: Request,
    environments: dict[int, CheckedEnvironment],
    target: str,
    options: Mapping[str, Any],
) -> tuple[str, Any]:
    slot, method, argument = request
    try:
        if method == "build":
            # A copy, so that no instance sees what another has done to its options.
            environments[slot] = CheckedEnvironment(target, deepcopy(options))
            return "value", None
        arguments = () if method in ("variations", "distractions") else (argument,)
        return "value", environments[slot].call(method, *arguments)
    except UserError as error:
        return "user error", (str(error), error.may_pass())
    except BaseException:
        return "exception", traceback.format_exc().rstrip()


def guard(server: int, owner: int) -> int:
    """Wait for a reason to end every descendant. Returns the server's status, as a shell would."""
    import psutil  # not before the fork, which macOS's system libraries do not survive

    status = None
    while status is None and not signal.sigpending() and os.getppid() == owner:
        time.sleep(POLL_SECONDS)
        status = _reap().get(server)

    deadline = time.monotonic() + KILL_SECONDS
    while (left := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
        _reap()
    if os.getppid() != owner:
        os.killpg(0, signal.SIGKILL)  # the orphans, where they cannot be adopted
    if status is None:
        status = -signal.SIGKILL
    return status if status >= 0 else 128 - status


def _reap() -> dict[int, int]:
    statuses = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return statuses


def main(descriptor: int, owner: int) -> None:
    os.set_inheritable(descriptor, False)
    if sys.platform == "linux":
        # Adopt orphans, so that a crashed server's JVM is found in whichever group it is.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # Blocked before the fork, so that there is no moment at which they leave a server unguarded.
    signal.pthread_sigmask(signal.SIG_SETMASK, _STOP_SIGNALS)
    if server := os.fork():
        # The guard holds the channel too, so the pool sees its end only once the tree is gone.
        os._exit(guard(server, owner))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    with Connection(descriptor) as channel:
        serve(channel)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
