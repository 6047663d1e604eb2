"""Put the limits on this interpreter, do one job, and report how it went."""

from __future__ import annotations

import _signal  # `signal` imports `enum`
import builtins
import math
import os
import random
import resource
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

# Written before any untrusted code runs. Without it, a failure is the sandbox's own.
READY = b"\0ready\0"
OPEN_FILES = 64
DETAIL_CHARACTERS = 2000
_report_descriptor = 2


def run(
    job: Callable[..., None],
    confinement: tuple[float, int, int, bytes | None],
    arguments: dict[str, object],
) -> NoReturn:
    global _report_descriptor
    _confine(*confinement)
    random.seed(0)
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # as `site` would have
    _report_descriptor = os.dup(2)
    os.dup2(1, 2)
    os.write(_report_descriptor, READY)  # fails if the parent has died meanwhile
    try:
        job(**arguments)
    except MemoryError:
        pass  # reported below, once the traceback has let go of the memory
    except BaseException as error:
        finish("error", describe(error))
    else:
        finish("done")
    finish("memory")


def finish(status: str, detail: str = "") -> NoReturn:
    """Report and exit at once, so that no handler can intervene."""
    report = f"{status} {detail[:DETAIL_CHARACTERS]}"
    os.write(_report_descriptor, report.encode(errors="backslashreplace"))
    os._exit(0)


def describe(error: BaseException) -> str:
    """Describe an error as the last line of a traceback does."""
    name, message = type(error).__name__, str(error)[:DETAIL_CHARACTERS]
    return f"{name}: {message}" if message else name


def _confine(seconds: float, memory_bytes: int, file_bytes: int, call_filter: bytes | None) -> None:
    if call_filter:
        _stand_in_for_bubblewrap(call_filter)
    for kind, most in (
        (resource.RLIMIT_CPU, math.ceil(seconds + 0.5)),  # for C code, or a stopped timer
        (resource.RLIMIT_AS, memory_bytes),
        (resource.RLIMIT_FSIZE, file_bytes),
        (resource.RLIMIT_NOFILE, OPEN_FILES),
        (resource.RLIMIT_NPROC, 0),
        (resource.RLIMIT_CORE, 0),
    ):
        inherited = resource.getrlimit(kind)[1]
        limit = most if inherited == resource.RLIM_INFINITY else min(most, inherited)
        resource.setrlimit(kind, (limit, limit))
    # The first process of a namespace ignores a signal for which it has no handler.
    _signal.signal(_signal.SIGPROF, lambda *_: finish("timeout"))
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    _signal.setitimer(_signal.ITIMER_PROF, seconds, 0.01)


def _stand_in_for_bubblewrap(call_filter: bytes) -> None:
    """Die with the parent and start no processes, as far as this kernel allows."""
    import ctypes

    class Filter(ctypes.Structure):
        _fields_ = (("steps", ctypes.c_ushort), ("code", ctypes.c_char_p))

    set_death_signal, set_seccomp, set_no_new_privileges, filter_mode = 1, 22, 38, 2
    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    program = Filter(len(call_filter) // 8, call_filter)
    prctl(set_death_signal, _signal.SIGKILL, 0, 0, 0)
    prctl(set_no_new_privileges, 1, 0, 0, 0)
    prctl(set_seccomp, filter_mode, ctypes.addressof(program), 0, 0)
