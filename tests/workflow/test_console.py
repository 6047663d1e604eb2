"""What `cotrain run` prints: in a file, on a terminal, at its end and after a failure."""

import os
import pty
import re
import signal
import subprocess
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from rich.console import Console

from cotrain.config.training import Phase, Train
from cotrain.console.closing import after_failure
from cotrain.console.following import Follower
from cotrain.console.views import progress_table
from cotrain.core.schedule import Schedule
from cotrain.evaluation.summary import headline_rows, with_interval
from cotrain.evaluation.tables import RESULT_COLUMNS
from cotrain.pipeline.states import standings
from cotrain.training.checkpoints import Position
from cotrain.training.log import step_line
from cotrain.training.step import Training
from launch import BIN, cotrain, running, wait_for
from studies import keys, plan_of, run

SNAKEMAKES_WORDS = re.compile(r"Building DAG|jobid|Job stats|localrule|Using workflow")
ONE_ROUND = ["--cores", "1", "--config", "rounds=1", "only_arms=grpo"]


def with_reward(folder, body):
    (folder / "mine.py").write_text(f"import os\ndef mine(problem, response):\n    {body}\n")
    return "set={arms.grpo.rewards.generator: mine.py:mine}"


def test_a_file_gets_plain_lines_and_then_the_results_and_claims(results):
    claim = "claims=[{arm: grpo, baseline: start, metric: accuracy}]"
    folder, about = results.parent, "description=A test of words."
    output = cotrain(folder, "run", "smoke", "evaluate", *ONE_ROUND, claim, about)
    assert "\x1b" not in output and not SNAKEMAKES_WORDS.search(output)
    (log,) = folder.glob(".snakemake/log/*.log")
    assert "Building DAG" in log.read_text()
    figures = r"accuracy [\d.]+, reward [\d.]+, length \d+, truncated \d+%, KL [\d.e-]+"
    step = r"(?m)^\[train_round grpo seed 0 round 1\] step 3/3, .*; training, generator learns; "
    step += f"generator: {figures}$"
    assert len(re.findall(step, output)) == 1
    end = pd.read_csv(results / "smoke/tables/results.csv").query("split == 'test'")
    end = end.query("metric == 'accuracy' and round == 1").iloc[0]
    ending = " ".join(output.partition("on test problems")[2].split())
    assert f"{100 * end.value:.1f} ({100 * end.low:.1f} to {100 * end.high:.1f})" in ending
    assert "A test of words." in ending and "than its start on arithmetic does not hold" in ending
    assert output.endswith("The tables are in results/smoke/tables\n")
    again = cotrain(folder, "run", "smoke", "evaluate", "--verbose", *ONE_ROUND, claim, about)
    assert "Building DAG" in again and again.endswith(output.partition("on test problems")[2])


@pytest.mark.parametrize(
    ("body", "cause"),
    [("return {}['corect']", "KeyError: 'corect'"), ("os.kill(os.getpid(), 9)", "it was killed")],
)
def test_a_failure_ends_with_its_cause_its_log_and_the_command(results, body, cause):
    arguments = ["run", "smoke", "train", *ONE_ROUND, with_reward(results.parent, body)]
    output = cotrain(results.parent, *arguments, succeeds=False)
    ending = output.rpartition("\nfailed: train_round grpo seed 0 round 1")[2]
    assert "Traceback" not in output and cause in ending and not SNAKEMAKES_WORDS.search(output)
    assert Path(re.search("  log: (.*)", ending)[1]).is_file()
    assert ending.endswith(f"run: cotrain {' '.join(arguments[:-1])} '{arguments[-1]}'\n")


def test_an_interrupted_run_says_so_and_blames_no_job(results):
    reward = with_reward(results.parent, "open('began', 'w'); __import__('time').sleep(600)")
    command = [BIN / "cotrain", "run", "smoke", "train", *ONE_ROUND, reward]
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with running(command, results.parent, "run.log", preexec_fn=as_in_a_terminal) as process:
        wait_for((results.parent / "began").exists, process)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 1
    output = (results.parent / "run.log").read_text()
    assert "The run was interrupted.\nFinished work is kept." in output
    assert "Traceback" not in output and "memory" not in output


def test_a_terminal_gets_a_live_table_with_the_jobs_own_text_above_it(results):
    reward = with_reward(results.parent, "print('[b]mine', flush=True); return 0")
    ours, theirs = pty.openpty()
    command = [BIN / "cotrain", "run", "smoke", "train", *ONE_ROUND, reward]
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "30"}
    options = {"cwd": results.parent, "env": variables, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, **options) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # once the other end is closed
            while more := os.read(ours, 4096):
                screen += more
    os.close(ours)
    text = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", screen.decode())
    assert process.returncode == 0 and b"\x1b[2K" in screen and not SNAKEMAKES_WORDS.search(text)
    assert re.search(r"grpo +0 +[━╸╺ ]+0/1 +unknown", text) and "smoke: 0 of 1 jobs done" in text
    assert text.count("[b]mine") == 3 * 4 * 4 and "[train_round" not in text
    assert re.search(r"grpo +0 +1/1 +0/2 +none", text)


def test_a_long_study_shows_its_busy_runs_within_the_terminal(tmp_path):
    plan = plan_of(tmp_path, seeds=list(range(20)))
    follower, busy = Follower(plan, plan.jobs, plan.jobs), keys(plan, "train_round")[-2]
    plan.entry(busy).folder.mkdir(parents=True)
    plan.entry(busy).log.write_text("2027-01-01 00:00:00,000 step 1/3, 0:02:00 left at 60 s each\n")
    follower._set(busy, "running")
    console = Console(width=100, record=True)
    console.print(progress_table(follower, timedelta(0), height=12))
    lines = console.export_text().splitlines()
    assert len(lines) <= 12 and "35 more runs" in lines[0]
    assert re.match(r"selfplay +19 .* 0:05:00", lines[2])  # two steps, and three of round 2


def test_a_steps_line_names_its_phase_and_who_learns():
    cycle = [Phase(learn=["generator"], steps=2), Phase(learn=["evaluator"])]
    train = Train(warmup=[Phase(learn=["evaluator"], steps=2)], cycle=cycle)
    phases = map(Schedule(train, ["generator", "evaluator"], 0).phase, [1, 2, 3, 5, 6])
    assert list(phases) == ["warm-up 1/2", "warm-up 2/2", "cycle 1/3", "cycle 3/3", "cycle 1/3"]
    figures = {
        "generator": {"learns": 0, "correct": 0.25, "reward": 0, "length": 7.4, "truncated": 0.5},
        "scorer": {"learns": 1, "reward": 0, "logistic_loss": 0.69314, "kl": 0.01234},
    }
    rows = [{"role": r, "metric": m, "value": v} for r in figures for m, v in figures[r].items()]
    assert step_line("warm-up 1/2", rows) == (
        "warm-up 1/2, scorer learns; generator: accuracy 0.25, reward 0, length 7, truncated 50%; "
        "scorer: loss 0.693, KL 0.012"
    )


@pytest.mark.parametrize(
    ("budgets", "last"),
    [
        ({}, None),
        ({"compute_budget": 1000}, 34),  # 30 a step
        ({"compute_budget": 1000, "token_budget": 100}, 20),
        ({"token_budget": 48}, 10),
    ],
)
def test_the_time_left_goes_by_the_budget_that_ends_first(budgets, last):
    assert Position(10, generated_tokens=50, flops=300).steps_paid_for(Train(**budgets)) == last


def test_an_earlier_runs_traceback_is_not_given_as_the_cause(results, monkeypatch):
    plan = plan_of(results, only_arms=["grpo"], rounds=1)
    monkeypatch.setattr(Training, "learn", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(plan)
    (key,) = keys(plan, "train_round")
    follower = Follower(plan, [key], [key])
    follower.end(key, has_failed=True)
    ending = "\n".join(after_failure(follower, standings(plan), {key: "No such partition."}, []))
    assert "No such partition." in ending and "ZeroDivisionError" not in ending


@pytest.mark.parametrize(
    ("metric", "values", "text"),
    [
        ("accuracy", (0.5, 0.4004, 0.6), "50.0 (40.0 to 60.0)"),
        ("reward", (105.44, 0.012345, 1234.4), "105.4 (0.0123 to 1,234)"),
    ],
)
def test_figures_keep_their_digits(metric, values, text):
    assert with_interval(metric, *values) == text


def test_a_study_of_evaluators_ends_with_theirs_and_a_reward_keeps_to_one_role():
    rows = [
        ("a", n, "d", "test", role, metric, value + n / 10, 0, 1, 1, 9)
        for n in (0, 1)
        for role, metric, value in (
            ("generator", "reward", 2),
            ("reviser", "reward", 7),
            ("evaluator", "balanced_accuracy", 0.5),
        )
    ]
    costs = pd.DataFrame(
        {"arm": "a", "round": 1, "step": 3, "generated_tokens": 0, "flops": [1, None]}
    )
    _, *shown = headline_rows(pd.DataFrame(rows, columns=RESULT_COLUMNS), costs)
    assert [row[1:4] + row[6:] for row in shown] == [
        ["greedy reward", "2", "2.1 (0 to 1)", "unknown"],
        ["evaluator's balanced accuracy, %", "50.0", "60.0 (0.0 to 100.0)", "unknown"],
    ]
