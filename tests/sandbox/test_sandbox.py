import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from cotrain.config.sandbox import Sandbox
from cotrain.errors import UserError
from cotrain.sandbox import check, process, run_script, run_tests
from cotrain.sandbox.process import SandboxError


@pytest.fixture
def isolated(bubblewrap):
    return Sandbox()


@pytest.fixture
def unsafe(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    return Sandbox(unsafe=True)


@pytest.fixture(params=["isolated", "unsafe"])
def settings(request):
    return request.getfixturevalue(request.param)


def grade(program, settings, **changes):
    return run_tests(program, "", ["assert f() == 1"], settings.model_copy(update=changes))


def fake_bwrap(folder, monkeypatch, body):
    (folder / "bwrap").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("import sys; print(1); print(2, file=sys.stderr)", "1\n2\n"),
        ("print(1, end=''); 1 / 0", "1\nZeroDivisionError: division by zero"),
        ("print(__name__); exit()", "__main__\n"),
        ("import os; os._exit(3)", "the program exited with status 3"),
        ("input()", "EOFError: EOF when reading a line"),
        ("import os; print(os.getcwd(), object())", "/tmp <object object at 0x...>\n"),
    ],
)
def test_a_script_answers_with_what_it_printed(settings, source, answer):
    assert run_script(source, settings) == answer


def test_a_script_is_told_of_the_limit_that_it_hit(isolated):
    settings = Sandbox(seconds=0.1, output_kb=1)
    loop = run_script("print(1)\nwhile True: pass", settings)
    assert loop == "1\nexceeded the time limit of 0.1 s"
    assert run_script("bytearray(1 << 30)", settings) == "exceeded the memory limit of 512 MB"
    flood = run_script("while True: print('x', end='')", settings)
    assert flood == "x" * 1024 + "\nexceeded the output limit of 1 KB"


@pytest.mark.parametrize(
    "program", ["while True: pass", "def f(): return sum(range(1 << 60))"], ids=["Python", "C"]
)
def test_an_endless_loop_times_out(settings, program):
    assert grade(program, settings, seconds=0.1).status == "timeout"


def test_stopping_the_timer_does_not_lift_the_limit(isolated, monkeypatch):
    monkeypatch.setattr(process, "WALL_EXTRA_SECONDS", 600)
    program = "import signal; signal.setitimer(signal.ITIMER_PROF, 0)\nwhile True: pass"
    assert grade(program, isolated, seconds=0.1).status == "timeout"


def test_waiting_is_not_charged_but_does_end(settings, monkeypatch):
    nap = "import time; time.sleep(0.3); f = lambda: 1"
    assert grade(nap, settings, seconds=0.2).status == "passed"
    monkeypatch.setattr(process, "WALL_EXTRA_SECONDS", 0.2)
    monkeypatch.setattr(process, "WALL_FACTOR", 0)
    assert grade("import time; time.sleep(9999)", settings).status == "timeout"


def test_a_memory_hog_is_stopped(settings):
    hog = "def f():\n    kept = []\n    while True: kept.append(bytearray(9999))"
    assert grade(hog, settings, memory_mb=64).status == "memory"


def test_a_flood_of_output_is_stopped(settings):
    assert grade("while True: print('x' * 999)", settings).status == "output"
    assert grade("def f(): print('x' * 1024); return 1", settings, output_kb=1).status == "output"


def test_no_process_or_thread_can_be_started(settings):
    source = """
import _thread, os, sys
for begin in (
    lambda: os.fork() or os._exit(0),
    lambda: os.posix_spawn(sys.executable, ['python', '-V'], {}),
    lambda: _thread.start_new_thread(int, ()),
):
    try: begin()
    except (OSError, RuntimeError): print('refused')
"""
    assert run_script(source, settings) == "refused\n" * 3


def test_the_limits_cannot_be_raised_or_avoided(isolated):
    raising = "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))"
    assert run_script(raising, isolated).startswith("ValueError")
    assert run_script("import os; os.memfd_create('a')", isolated).startswith("PermissionError")


def test_scratch_space_is_small_and_lasts_one_run(isolated):
    fill = "for n in range(64): open(str(n), 'wb', 0).write(bytes(1 << 20))"
    assert "No space left" in run_script(fill, isolated)
    assert run_script("import os; print(os.listdir())", isolated) == "[]\n"


def test_only_the_standard_library_is_there_and_it_is_read_only(isolated, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("secret")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", "secret")
    source = f"""
import bz2, ctypes, decimal, hashlib, os, zlib
library = os.path.dirname(os.__file__)
packages = library + '/site-packages'
assert not os.path.exists({str(tmp_path / "secret")!r}) and not os.path.exists('secret')
assert 'SECRET' not in os.environ
assert set(os.listdir('/')) <= {{'lib', 'lib64', 'python', 'tmp'}}
assert not os.path.exists(packages) or not os.listdir(packages)
assert all(os.statvfs(folder).f_flag & os.ST_RDONLY for folder in ('/', library))
assert not os.access(packages, os.W_OK)
print('sealed')
"""
    assert run_script(source, isolated) == "sealed\n"


def test_a_listener_on_this_machine_is_out_of_reach(isolated):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"import socket; socket.socket().connect({listener.getsockname()})"
        assert run_script(source, isolated).startswith("PermissionError")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_run_leaves_no_descriptor_open(isolated):
    before = psutil.Process().num_fds()
    grade("while True: print('x' * 999)", isolated)
    assert psutil.Process().num_fds() == before


def test_a_run_leaves_no_orphan_to_be_reaped(isolated):
    code = """
import ctypes, psutil
from cotrain.config.sandbox import Sandbox
from cotrain.sandbox import run_script
ctypes.CDLL(None).prctl(36, 1)  # adopt orphans, as a container's first process does
run_script('', Sandbox())
run_script('while True: print(1)', Sandbox(output_kb=1))
print(psutil.Process().children())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def wait_until(condition):
    for _ in range(3000):
        if result := condition():
            return result
        time.sleep(0.02)
    pytest.fail("waited a minute")


def ended(child):
    try:
        return child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def sleeping_script(settings):
    """A parent, once its script is running, and all of its descendants."""
    source = """
import ctypes, resource, time
ctypes.CDLL(None).prctl(1, 0)  # an attempt to outlive the parent
resource.setrlimit(resource.RLIMIT_NOFILE, (33, 33))  # a sign that shows from outside
time.sleep(999)
"""
    code = (
        "from cotrain.config.sandbox import Sandbox; from cotrain.sandbox import run_script;"
        f"run_script({source!r}, {settings!r})"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as parent:

        def asleep():
            try:
                family = psutil.Process(parent.pid).children(recursive=True)
                return any(c.rlimit(psutil.RLIMIT_NOFILE)[0] == 33 for c in family) and family
            except psutil.NoSuchProcess:
                return False

        try:
            yield parent, wait_until(asleep)
        finally:
            parent.kill()


def test_nothing_survives_its_parent(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with sleeping_script(settings) as (parent, family):
        parent.kill()
        wait_until(lambda: all(map(ended, family)))


def test_a_killed_sandbox_raises_and_takes_its_program_along(isolated):
    with sleeping_script(isolated) as (parent, family):
        next(child for child in family if child.ppid() == parent.pid).kill()
        assert b"SandboxError: bubblewrap was killed" in parent.communicate()[1]
        wait_until(lambda: all(map(ended, family)))


def test_a_sandbox_that_stops_working_raises(isolated, tmp_path, monkeypatch):
    fake_bwrap(tmp_path, monkeypatch, "echo 'bwrap: out of namespaces' >&2; exit 1")
    monkeypatch.setattr("cotrain.sandbox.probe._obstacle", lambda bwrap: None)
    with pytest.raises(SandboxError, match="did not start: bwrap: out of namespaces"):
        grade("f = lambda: 1", isolated)


def test_without_bubblewrap_it_refuses_unless_unsafe(unsafe):
    for attempt in (check, lambda s: grade("", s), lambda s: run_script("", s)):
        with pytest.raises(UserError, match=r"^sandbox: bwrap is not on the PATH; install.*unsafe"):
            attempt(Sandbox())
    check(unsafe)
    assert grade("f = lambda: 1", unsafe).status == "passed"


@pytest.mark.parametrize(
    ("complaint", "cure"),
    [("No permissions to create new namespace", "user namespaces"), ("Unknown option", "or newer")],
)
def test_a_refusal_names_the_cause_and_the_cure(tmp_path, monkeypatch, complaint, cure):
    fake_bwrap(tmp_path, monkeypatch, f"echo 'bwrap: {complaint}' >&2; exit 1")
    with pytest.raises(UserError, match=f"^sandbox: .*{complaint}.*{cure}"):
        check(Sandbox())


def test_unsafe_still_isolates_where_it_can(isolated, tmp_path):
    source = f"import os; print(os.path.exists({str(tmp_path)!r}))"
    assert run_script(source, Sandbox(unsafe=True)) == "False\n"
