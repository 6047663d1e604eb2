"""Give each job GPUs of its own, or make it wait. Parallel jobs would all take the first one."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cotrain.engines.nvidia import gpus_are_hidden, query_gpus

log = logging.getLogger(__name__)


@contextmanager
def own_gpus(count: int) -> Iterator[None]:
    """Narrow CUDA_VISIBLE_DEVICES to `count` GPUs that no other job of this user has."""
    lock_files = _lock_files() if count else {}
    if not 0 < count <= len(lock_files):
        yield
        return
    waiting = False
    while True:
        with ExitStack() as locks:  # all or none, or two jobs could each hold half for ever
            claimed: list[str] = []
            for name, file in lock_files.items():
                if len(claimed) < count:
                    with suppress(Timeout):
                        locks.enter_context(FileLock(file, timeout=0))
                        claimed.append(name)
            if len(claimed) == count:
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(claimed)
                yield
                return
        if not waiting:
            log.info("waiting for %d of the GPUs %s", count, ", ".join(lock_files))
        waiting = True
        time.sleep(1)


def _lock_files() -> dict[str, Path]:
    """Return the lock file of each visible GPU, by the GPU's name in CUDA_VISIBLE_DEVICES.

    SLURM's cgroups number each job step's GPUs from 0, so a lock is named by UUID. Only jobs in
    one allocation compete: between allocations, SLURM has decided who gets or shares which GPU.
    """
    if gpus_are_hidden():
        return {}
    uuids = {row[0]: row[-1] for row in query_gpus("index", "uuid")}
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = uuids if listed is None else filter(None, listed.split(","))
    folder = Path(tempfile.gettempdir(), f"cotrain-gpus-{os.getuid()}")
    allocation = os.environ.get("SLURM_JOB_ID", "local")
    return {name: folder / f"{allocation}-{uuids.get(name, name)}.lock" for name in names}
