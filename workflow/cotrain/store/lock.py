"""One writer an entry, across nodes.

This is a lease and not `flock`, because cluster file systems often keep those local to a node.
"""

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import SoftFileLease, Timeout

# A writer that died on this node is noticed at once; elsewhere, after this long without a sign.
LEASE_SECONDS = 60.0

log = logging.getLogger(__name__)


@contextmanager
def exclusive(path: Path, lease_seconds: float = LEASE_SECONDS) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lease = SoftFileLease(
        path,
        lease_duration=lease_seconds,
        heartbeat_interval=lease_seconds / 12,
        on_compromise=_give_way,
    )
    try:
        lease.acquire(timeout=0)
    except Timeout:
        log.info("another job is computing this; waiting for its result")
        _wait_for(lease, path, lease_seconds)
    try:
        yield
    finally:
        lease.release()


def is_held(path: Path) -> bool:
    """Return whether its writer is alive, as far as can be told without waiting."""
    try:
        silence = time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return False
    owner = SoftFileLease(path, lease_duration=LEASE_SECONDS).owner
    died_here = (
        owner and owner.hostname == socket.gethostname() and not psutil.pid_exists(owner.pid)
    )
    return silence < LEASE_SECONDS and not died_here


def _wait_for(lease: SoftFileLease, path: Path, lease_seconds: float) -> None:
    """Wait for the lock, and break an empty one that a dying writer left, as filelock won't."""
    while True:
        empty = _if_empty(path)
        with suppress(Timeout):
            lease.acquire(timeout=lease_seconds / 6, poll_interval=min(1, lease_seconds / 12))
            return
        if empty and empty == _if_empty(path):
            with suppress(FileNotFoundError), path.open("r+") as marker:
                marker.write("abandoned\n")  # filelock does break one that it cannot parse


def _if_empty(path: Path) -> tuple[int, int] | None:
    """Return what tells this empty file from a later one."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return None if status.st_size else (status.st_ino, status.st_mtime_ns)


def _give_way(loss: object) -> None:
    """End this process, which stalled until another took over, so that it writes no more."""
    log.error("stopping, because another job took over: %s", loss)
    os._exit(1)
