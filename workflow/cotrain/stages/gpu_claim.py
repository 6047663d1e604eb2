"""Without a scheduler, every job would take the first GPU. So each claims its own, or waits."""

import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)


@contextmanager
def own_gpus(count: int) -> Iterator[None]:
    """Narrows CUDA_VISIBLE_DEVICES to GPUs that no other job of this user has."""
    visible = [] if "SLURM_JOB_ID" in os.environ or not count else _visible()
    if not 0 < count <= len(visible):
        yield
        return
    folder = Path(tempfile.gettempdir(), f"cotrain-gpus-{os.getuid()}")
    waiting = False
    while True:
        with ExitStack() as locks:  # all or none, or two jobs could each hold half for ever
            claimed: list[str] = []
            for name in visible:
                if len(claimed) < count:
                    with suppress(Timeout):
                        locks.enter_context(FileLock(folder / f"{name}.lock", timeout=0))
                        claimed.append(name)
            if len(claimed) == count:
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(claimed)
                yield
                return
        if not waiting:
            log.info("waiting for %d of the GPUs %s", count, ", ".join(visible))
        waiting = True
        time.sleep(1)


def _visible() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in listed.split(",") if name]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    return [] if done.returncode else done.stdout.split()
