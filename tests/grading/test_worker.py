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


def worker_id():
    return worker._pool(os.getpid()).submit(os.getpid).result()


@pytest.fixture(autouse=True)
def forget_verdicts():
    worker.equivalent.cache_clear()


def test_a_power_tower_times_out_and_the_next_answer_is_graded(monkeypatch):
    before = worker_id()
    with monkeypatch.context() as patch:
        patch.setattr(worker, "CPU_SECONDS", 0.3)
        assert grade(TOWER, r"\pi").status == "timeout"
    assert grade(r"\boxed{\sqrt{12}}", r"2\sqrt{3}").correct
    assert worker_id() != before


def test_a_killed_worker_costs_no_grade():
    os.kill(worker_id(), signal.SIGKILL)
    assert grade(r"\boxed{\sqrt{12}}", r"2\sqrt{3}").correct


def test_a_worker_that_crashes_every_time_stops_the_job(monkeypatch, tmp_path):
    def crash(*arguments):
        with (tmp_path / "attempts").open("a") as attempts:
            attempts.write("x")
        os._exit(1)

    monkeypatch.setattr(worker, "_compare", crash)
    with pytest.raises(worker.WorkerError, match="failed 3 times") as raised:
        grade(r"\boxed{\sqrt{8}}", r"2\sqrt{2}")
    assert (tmp_path / "attempts").read_text() == "xxx"
    assert raised.value.may_pass()


def test_a_stalled_worker_is_killed_and_is_not_the_models_failure(monkeypatch):
    os.kill(stalled := worker_id(), signal.SIGSTOP)
    monkeypatch.setattr(worker, "WALL_SECONDS", 0.1)
    monkeypatch.setattr(worker, "ATTEMPTS", 1)
    with pytest.raises(worker.WorkerError, match="TimeoutError"):
        grade(r"\boxed{\sqrt{12}}", r"2\sqrt{3}")
    with pytest.raises(ProcessLookupError):
        os.kill(stalled, 0)


def test_threads_get_their_own_verdicts():
    cases = [(rf"\boxed{{\pi \cdot {n}}}", rf"{n + n % 2}\pi") for n in range(2, 14)]
    with ThreadPoolExecutor(4) as pool:
        statuses = [result.status for result in pool.map(lambda case: grade(*case), cases)]
    assert statuses == ["right", "wrong"] * 6


def test_the_worker_reruns_no_script_and_ends_when_its_parent_is_killed(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text("""
import os, signal
from cotrain.grading import worker
print(worker.equivalent("x + x", "2x"), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
""")
    # The worker shares its parent's stderr, so this returns only once both have gone.
    parent = subprocess.run([sys.executable, script], capture_output=True, timeout=300)
    assert (parent.returncode, parent.stdout) == (-signal.SIGKILL, b"True\n"), parent.stderr


def test_plain_numbers_and_words_need_neither_the_worker_nor_sympy():
    code = r"""
import sys
from cotrain.grading import check_gold, grade, worker
check_gold(r"\sqrt{2}")
for gold in ["1,000", "1/2", "Evelyn", r"90^\circ"]:
    for answer in [gold, "7", "76 - 25", "3 + + 4", "1 2", "x + 1", "no idea"]:
        result = grade(f"<answer>{answer}</answer>", gold, question="What is 2^{10} - 24?")
        assert result.correct == (answer == gold)
assert not worker._pool.cache_info().currsize and "sympy" not in sys.modules
"""
    subprocess.run(python(code), check=True)


@pytest.mark.parametrize("form", ["{}", r"\text{{{}}}", r"\operatorname{{{}}}(2)", "x_{{{}}}"])
def test_an_answer_is_never_run_as_python(form, tmp_path):
    witness = tmp_path / "ran"
    answer = form.format(f"open('{witness}','w')")
    assert not grade(f"<answer>{answer}</answer>", r"\pi").correct
    assert not worker.equivalent(answer, r"\pi")
    assert not witness.exists()
