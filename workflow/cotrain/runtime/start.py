"""Start a job's script: as a fork of a server that has its imports, or else in this process.

This module is all that a forked job's own process loads, so it imports no library.
"""

import json
import os
import signal
import socket
import sys
from pathlib import Path

from cotrain.engines.heap import restart_without_thread_cache
from cotrain.engines.nvidia import gpus_are_hidden, has_gpu

SERVERS_VARIABLE = "COTRAIN_FORK_SERVERS"  # the folder of their sockets


def main(rule: str) -> None:
    if (folder := os.environ.pop(SERVERS_VARIABLE, None)) and (
        address := address_of(Path(folder), rule, os.environ.get("OMP_NUM_THREADS", ""))
    ).exists():
        sys.exit(_forked(address, rule))
    if rule == "train_round" and (gpus_are_hidden() or not has_gpu()):
        restart_without_thread_cache()
    from cotrain.runtime.runner import main as run

    run(rule)


def address_of(folder: Path, rule: str, threads: str) -> Path:
    """Return a server's socket. Libraries fix their number of threads as they are imported."""
    return folder / f"{rule}-{threads}"


def _forked(address: Path, rule: str) -> int:
    """Have the server run the job with this process's streams, and return its exit status."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rw") as lines:
        server.connect(str(address))
        socket.send_fds(server, [b"."], [0, 1, 2])
        print(
            json.dumps([rule, sys.argv, dict(os.environ), str(Path.cwd())]), file=lines, flush=True
        )
        lines.readline()  # from now on the job gets Ctrl-C itself, and cleans up
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return int(lines.readline() or 1)
