"""Start guests, collect what they write, and see that they end."""

import marshal
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, Literal

import psutil

from cotrain.config.sandbox import Sandbox
from cotrain.sandbox import bubblewrap
from cotrain.sandbox.guest.start import READY
from cotrain.sandbox.seccomp import call_filter

Limit = Literal["timeout", "memory", "output"]
Role = Literal["program", "judge"]

# The clock only ends a program that waits, so it leaves room for a very busy machine.
WALL_FACTOR = 5
WALL_EXTRA_SECONDS = 10.0
STARTUP_SECONDS = 300.0
_REPORT_BYTES = 1 << 16
# The guest's modules arrive compiled on stdin, so that none of the project has to be mounted.
_BOOTSTRAP = """
import marshal, sys
modules, function, confinement, arguments = marshal.loads(sys.stdin.buffer.read())
for name, code in modules:
    module = sys.modules[name] = type(sys)(name)
    exec(code, vars(module))
sys.modules["cotrain.sandbox.guest.start"].run(getattr(module, function), confinement, arguments)
"""
_PYTHON_ARGUMENTS = ("-S", "-P", "-B", "-u", "-W", "ignore", "-c", _BOOTSTRAP)


class SandboxError(Exception):
    """The sandbox itself failed, which says nothing about the program."""


@dataclass
class Guest:
    """One confined interpreter. Its stdout is what it prints, and its stderr its report."""

    process: subprocess.Popen[bytes]
    scratch: str | None
    """Its folder on this machine, if it is not isolated."""
    printed: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)

    @property
    def started(self) -> bool:
        return READY in self.stderr

    @property
    def report(self) -> str:
        return self.text(self.stderr.partition(READY)[2])

    @property
    def signal_number(self) -> int | None:
        status = self.process.returncode
        if self.scratch:
            return -status if status < 0 else None
        return status - 128 if status > 128 else None  # as bubblewrap passes it on

    @property
    def out_of_time(self) -> bool:
        return self.report.startswith("timeout") or self.signal_number == signal.SIGKILL

    def text(self, written: bytearray) -> str:
        text = written.decode(errors="replace")
        return text.replace(self.scratch, bubblewrap.SCRATCH) if self.scratch else text

    def failure(self, what: str) -> SandboxError:
        said = self.text(self.stderr.replace(READY, b"")).strip().splitlines()
        return SandboxError(f"{what}: {said[-1] if said else f'status {self.process.poll()}'}")


@contextmanager
def start(
    role: Role,
    function: str,
    arguments: dict[str, Any],
    settings: Sandbox,
    bwrap: str | None,
    descriptors: Sequence[int] = (),
) -> Iterator[Guest]:
    """Call a function of `guest/<role>.py` in a new interpreter, isolated if `bwrap` is given."""
    with ExitStack() as stack:
        if bwrap:
            filter_descriptor = _readable(call_filter() or b"")
            stack.callback(os.close, filter_descriptor)
            descriptors = (*descriptors, filter_descriptor)
            command, scratch, variables = bubblewrap.command(bwrap, filter_descriptor), None, {}
        else:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="cotrain-sandbox-"))
            command = [str(bubblewrap.interpreter())]
            variables = bubblewrap.VARIABLES | {"HOME": scratch, "TMPDIR": scratch}
            if libraries := os.environ.get("LD_LIBRARY_PATH"):
                variables["LD_LIBRARY_PATH"] = libraries
        process = subprocess.Popen(
            [*command, *_PYTHON_ARGUMENTS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=descriptors,
            cwd=scratch or "/",
            env=variables,
            start_new_session=True,
        )
        stack.enter_context(process)
        stack.callback(_kill, process)
        confinement = (
            settings.seconds,
            settings.memory_mb << 20,
            bubblewrap.SCRATCH_BYTES,
            None if bwrap else call_filter(),
        )
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:  # `supervise` says why it did not start
            process.stdin.write(marshal.dumps((_modules(role), function, confinement, arguments)))
        yield Guest(process, scratch)


def supervise(program: Guest, judge: Guest | None, settings: Sandbox) -> Limit | None:
    """Wait for the guests to end, or until the program overruns the clock or its output."""
    guests = [program, judge] if judge else [program]
    limit = _collect(guests, settings)
    for guest in guests:
        if not guest.started:
            raise guest.failure("the sandbox did not start")
        if limit is None and not guest.scratch and guest.process.returncode < 0:
            raise guest.failure("bubblewrap was killed")
    return limit


def _collect(guests: list[Guest], settings: Sandbox) -> Limit | None:
    output_bytes = settings.output_kb << 10
    deadline, starting = time.monotonic() + STARTUP_SECONDS, True
    with selectors.DefaultSelector() as selector:
        for guest in guests:
            stdout, stderr = guest.process.stdout, guest.process.stderr
            assert stdout and stderr
            selector.register(stdout, selectors.EVENT_READ, (guest.printed, output_bytes + 1))
            selector.register(stderr, selectors.EVENT_READ, (guest.stderr, _REPORT_BYTES))
        while selector.get_map():
            if (left := deadline - time.monotonic()) < 0:
                return "timeout"
            for key, _ in selector.select(left):
                kept, capacity = key.data
                if chunk := os.read(key.fd, 1 << 16):
                    kept += chunk[: capacity - len(kept)]
                else:
                    selector.unregister(key.fd)
            if starting and all(guest.started for guest in guests):
                deadline = time.monotonic() + WALL_FACTOR * settings.seconds + WALL_EXTRA_SECONDS
                starting = False
            if not starting and len(guests[0].printed) > output_bytes:
                return "output"
    try:
        for guest in guests:
            guest.process.wait(max(deadline - time.monotonic(), 1))
    except subprocess.TimeoutExpired:
        return "timeout"
    return None


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        return
    # The interpreter goes first, so that bubblewrap reaps it and then ends by itself.
    with suppress(psutil.Error, subprocess.TimeoutExpired):
        for child in psutil.Process(process.pid).children():
            child.kill()
            process.wait(5)
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _readable(content: bytes) -> int:
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(content)
    return reading


@cache
def _modules(role: Role) -> list[tuple[str, CodeType]]:
    modules = []
    for name in ("start", "wire", role):
        source = (Path(__file__).parent / "guest" / f"{name}.py").read_bytes()
        code = compile(source, f"<{name}>", "exec", optimize=2)
        modules.append((f"cotrain.sandbox.guest.{name}", code))
    return modules
