"""Run symbolic comparisons in a subprocess, which can be killed whatever it is computing.

Each comparison gets 3 seconds of processor time, so that load does not change a grade. A worker
that crashes or stays silent is replaced and asked again, and the third failure stops the job.
sympy's string parser calls `eval`, so the worker replaces it with one that reads only numerals and
names.
"""

import os
import resource
import signal
import threading
import time
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache

import loky

from cotrain.errors import UserError

CPU_SECONDS = 3.0  # processor time, so that a busy machine gives the same grades as an idle one
WALL_SECONDS = 300.0  # only reached by a worker that is stuck without computing
MEMORY_BYTES = 2 << 30
ATTEMPTS = 3
_ONE_AT_A_TIME = threading.Lock()  # a worker's death fails every comparison that waits for it


class DeadlineError(Exception):
    """The answer takes too long to evaluate."""


class WorkerError(UserError):
    def may_pass(self) -> bool:
        return True


@lru_cache(maxsize=4096)
def equivalent(answer: str, gold: str, tolerance: Fraction | None = None) -> bool:
    """Return whether two LaTeX formulas are equal. A worker that crashes is replaced."""
    with _ONE_AT_A_TIME:
        for _ in range(ATTEMPTS):
            pool = _pool(os.getpid())
            try:
                job = pool.submit(_compare, answer, gold, tolerance, CPU_SECONDS)
                return bool(job.result(WALL_SECONDS))
            except Exception as error:
                _pool.cache_clear()
                pool.shutdown(kill_workers=True)
                if "SIGPROF" in str(error):  # loky names the fatal signal only in its message
                    raise DeadlineError from None
                cause = " ".join(f"{type(error).__name__}: {error}".split())
    raise WorkerError(f"the grader failed {ATTEMPTS} times on the answer {answer!r:.80}: {cause}")


@cache
def _pool(owner: int) -> loky.ProcessPoolExecutor:
    """Return the worker of process `owner`. Unlike multiprocessing, loky reruns no main script."""
    # The fixed hash seed makes sympy try its rewrites in the same order on every run.
    env = {"PYTHONHASHSEED": "0", "PYTHONSAFEPATH": "1"}
    return loky.ProcessPoolExecutor(1, initializer=_start, initargs=(owner,), env=env)


def _start(owner: int) -> None:
    """Limit the worker's memory, and end the worker when its owner dies."""

    def watch() -> None:
        while os.getppid() == owner:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the owner to handle
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # the kernel ends the process, even in C code
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    with suppress(ValueError, OSError):  # the system may allow less, or have no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


def _compare(answer: str, gold: str, tolerance: Fraction | None, seconds: float) -> bool:
    from cotrain.grading import symbolic

    signal.setitimer(signal.ITIMER_PROF, seconds)
    equal = symbolic.equivalent(answer, gold, tolerance)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return equal
