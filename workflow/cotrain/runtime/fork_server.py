"""Import the jobs' libraries once for a local run, and fork each job from that process.

Snakemake still starts a script for each job. It hands over its streams and waits, and the job ends
with it. multiprocessing's own fork server serves only the process that has started it.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from cotrain.engines.heap import WITHOUT_THREAD_CACHE
from cotrain.pipeline.resources import SAMPLING_RULES
from cotrain.runtime.start import SERVERS_VARIABLE, address_of

# Snakemake sets these to a job's threads.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS", "GOTO_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS",
)  # fmt: skip


class ForkServers(ExitStack):
    """A run's servers. They end with this block, or with this process."""

    def start(self, rules: Mapping[tuple[bool, int], Sequence[str]]) -> None:
        """Start a server for each list of rules. Its key ends in their number of threads."""
        # Not TMPDIR, since a socket's path may have only about 100 bytes. Others cannot enter it.
        folder = Path(self.enter_context(tempfile.TemporaryDirectory("", "cotrain-", "/tmp")))
        for (_, threads), own in rules.items():
            first, *others = (address_of(folder, rule, str(threads)) for rule in dict.fromkeys(own))
            with socket.create_server(str(first), family=socket.AF_UNIX) as listener:
                server = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *own],
                    stdin=subprocess.PIPE,
                    pass_fds=[listener.fileno()],
                    env=WITHOUT_THREAD_CACHE
                    | os.environ
                    | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                )
            self.enter_context(server)
            self.callback(server.kill)
            for address in others:
                address.symlink_to(first)
        os.environ[SERVERS_VARIABLE] = str(folder)


def serve(listener: socket.socket, rules: Sequence[str]) -> socket.socket:
    """Import the rules' stages between requests, and return a request in a fork of its own."""
    gc.disable()  # imports make many objects and no garbage
    import_module("cotrain.runtime.runner").quieten_libraries()
    waiting: list[Callable[[], object]] = [
        partial(import_module, f"cotrain.stages.{rule}") for rule in rules
    ]
    if not set(rules).isdisjoint(SAMPLING_RULES):
        waiting.append(lambda: import_module("cotrain.engines.sampling.pool"))
        waiting.append(lambda: import_module("cotrain.engines.sampling.kernel").compiled())
    while True:
        if waiting:
            with suppress(Exception):  # its job meets the same fault, and reports it
                waiting.pop(0)()
        while ready := select.select([listener, sys.stdin], [], [], 0 if waiting else None)[0]:
            if sys.stdin in ready:  # it is closed, so the run is over
                os._exit(0)
            request, _ = listener.accept()
            gc.freeze()  # or each job would go through all these objects, and copy their pages
            if os.fork() == 0:
                listener.close()
                gc.enable()
                return request
            request.close()
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:  # of jobs that have ended
                    pass


def become_job(request: socket.socket) -> str:
    """Take on the streams and surroundings of the script that has asked, and return its rule."""
    _, streams, *_ = socket.recv_fds(request, 1, 3)
    with request.makefile() as lines:
        rule, sys.argv, variables, folder = json.loads(lines.readline())
    if job := os.fork():
        _supervise(job, request)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    request.sendall(b"started\n")
    request.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    tempfile.tempdir = None
    # As in a new process, or a user's unseeded code would draw the same numbers in every job.
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    return str(rule)


def _supervise(job: int, request: socket.socket) -> None:
    """Report the job's exit status as a shell would, or kill the job if its script ends first."""

    def end_with_script() -> None:
        request.recv(1)
        with suppress(ProcessLookupError):  # a script also ends once it has the job's status
            os.kill(job, signal.SIGKILL)

    threading.Thread(target=end_with_script, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
    try:
        request.sendall(f"{status if status >= 0 else 128 - status}\n".encode())
    finally:
        os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    asked = become_job(serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:]))
    import_module("cotrain.runtime.runner").main(asked)
