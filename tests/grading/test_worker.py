import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cotrain.grading import grade, worker

TOWER = r"\boxed{5^{5^{5^{5^5}}}}"


def python(code):
    return [sys.executable, "-c", code]


@pytest.fixture(autouse=True)
def forget_verdicts():
    worker.equivalent.cache_clear()


def test_a_power_tower_times_out_and_the_next_answer_is_graded(monkeypatch):
    assert grade(r"\boxed{\sqrt{8}}", r"2\sqrt{2}").correct
    process = worker.WORKER.process
    with monkeypatch.context() as patch:
        patch.setattr(worker, "CPU_SECONDS", 0.3)
        assert grade(TOWER, r"\pi").status == "timeout"
    assert process.poll() is not None
    assert grade(r"\boxed{\sqrt{12}}", r"2\sqrt{3}").correct


def test_a_stalled_worker_is_killed(monkeypatch):
    assert grade(r"\boxed{\sqrt{8}}", r"2\sqrt{2}").correct
    process = worker.WORKER.process
    process.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(worker, "WALL_SECONDS", 0.1)
    assert grade(r"\boxed{\sqrt{12}}", r"2\sqrt{3}").status == "timeout"
    assert process.poll() is not None


def test_a_worker_that_cannot_start_is_an_error_not_a_wrong_answer(monkeypatch, tmp_path):
    monkeypatch.setattr(worker, "WORKER", worker.Worker())
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    assert grade(r"\boxed{\sqrt{8}}", r"2\sqrt{2}").status == "error"


def test_an_unreadable_gold_is_an_error_not_a_wrong_answer():
    assert grade(r"\boxed{1}", r"\frac{1}").status == "error"


def test_threads_get_their_own_verdicts():
    cases = [(rf"\boxed{{\pi \cdot {n}}}", rf"{n + n % 2}\pi") for n in range(2, 14)]
    with ThreadPoolExecutor(4) as pool:
        statuses = [result.status for result in pool.map(lambda case: grade(*case), cases)]
        assert pool.submit(grade, r"\boxed{2}", "2").result().correct
    assert statuses == ["right", "wrong"] * 6


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_the_worker_to_its_parent():
    assert grade(r"\boxed{\sqrt{8}}", r"2\sqrt{2}").correct
    process = worker.WORKER.process
    if (child := os.fork()) == 0:
        os._exit(worker.WORKER.process is not None)
    assert os.waitpid(child, 0)[1] == 0
    assert grade(r"\boxed{\sqrt{12}}", r"2\sqrt{3}").correct
    assert worker.WORKER.process is process


@pytest.mark.parametrize("busy", [False, True])
def test_the_worker_ends_when_its_parent_is_killed(busy):
    code = f"""
import json, os, signal
from cotrain.grading import worker
assert worker.parses("x")
if {busy}:
    request = dict(question="parses", formulas=["5^{{5^{{5^{{5^5}}}}}}"], cpu_seconds=0.3)
    worker.WORKER.process.stdin.write(json.dumps(request).encode() + b"\\n")
os.kill(os.getpid(), signal.SIGKILL)
"""
    # The worker shares its parent's stderr, so this returns only once both have gone.
    parent = subprocess.run(python(code), capture_output=True, timeout=300)
    assert parent.returncode == -signal.SIGKILL, parent.stderr


def test_plain_numbers_and_words_need_neither_the_worker_nor_sympy():
    code = r"""
import sys
from cotrain.grading import check_gold, grade, worker
for gold in ["1,000", "1/2", "Evelyn", r"90^\circ"]:
    check_gold(gold)
    for answer in [gold, "7", "76 - 25", "2^{10}", "x + 1", "no idea"]:
        assert grade(f"<answer>{answer}</answer>", gold).correct == (answer == gold)
assert worker.WORKER.process is None and "sympy" not in sys.modules
"""
    subprocess.run(python(code), check=True)


@pytest.mark.parametrize("form", ["{}", r"\text{{{}}}", r"\operatorname{{{}}}(2)", "x_{{{}}}"])
def test_an_answer_is_never_run_as_python(form, tmp_path):
    witness = tmp_path / "ran"
    answer = form.format(f"open('{witness}','w')")
    assert not grade(f"<answer>{answer}</answer>", r"\pi").correct
    assert not worker.equivalent(answer, r"\pi")
    assert not witness.exists()
