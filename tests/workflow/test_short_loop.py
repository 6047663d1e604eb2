"""`cotrain try`, and the Python entry."""

import asyncio
import re
import subprocess
from pathlib import Path

import pytest

from cotrain import api
from cotrain.commands.trying import try_step
from cotrain.errors import UserError
from cotrain.store.parquet import read_rows
from launch import BIN
from manual import code_blocks
from studies import SMOKE, folders, plan_of, run


@pytest.fixture(autouse=True)
def _in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_try_shows_the_step_that_a_run_takes_and_stores_none(results):
    before = set(results.rglob("*.parquet"))
    shown = "\n".join(try_step(SMOKE, [], "selfplay", None, 8))
    assert set(results.rglob("*.parquet")) == before
    assert not (results / "store" / "train_round").exists()
    run(plan := plan_of(results, only_arms="selfplay", rounds=1))
    turns = [
        t for t in read_rows(folders(plan, "train_round")[0] / "rollouts.parquet") if t["step"] == 1
    ]
    headings = re.findall(r"\[(\w+)\] reward (\S+) .*; mean advantage (\S+?)(?:;|\n)", shown)
    assert sorted(headings) == sorted(
        (t["role"], f"{t['reward']:.3g}", f"{t['advantages'][0]:+.2f}") for t in turns
    )
    assert re.search(r"\nevaluator: reward .*grad_norm", shown)


def test_try_asks_which_arm():
    with pytest.raises(UserError, match="choose from grpo, selfplay"):
        next(try_step(SMOKE, [], None, None, 1))


@pytest.mark.slow
def test_a_debugger_stops_in_the_users_file(results):
    Path("mine.py").write_text("def f(problem, response):\n    breakpoint()\n    return 1 / 0\n")
    arms = "arms={a: {method: grpo, rewards: {generator: 'mine.py:f'}}}"
    command = [BIN / "cotrain", "try", "smoke", "--config", arms]
    done = subprocess.run(command, input="p 6 * 7\nc\n", capture_output=True, text=True)
    assert re.search(r"mine\.py\([23]\)f\(\)", done.stdout)
    assert "(Pdb) 42" in done.stdout
    assert 'mine.py", line 3, in f\n    return 1 / 0' in done.stderr


def test_the_manuals_unit_test_passes_also_inside_an_event_loop(tmp_path, monkeypatch):
    Path("gatekeeper.py").write_text(code_blocks("extending.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    exec(code_blocks("python.md", "python")[1], names := {})

    async def as_in_a_notebook():
        names["test_a_needless_retry_costs_its_fee"]()

    asyncio.run(as_in_a_notebook())
    with pytest.raises(UserError, match="has 1 turns for 'generator', which is asked for 8"):
        api.play_scripted(names["Gatekeeper"], [api.Problem("p", "?", "1")], {"generator": ["1"]})


@pytest.mark.slow
def test_the_manuals_study_returns_its_tables(results):
    exec(code_blocks("python.md", "python")[0], names := {})
    metrics = names["tables"]["metrics"]
    assert (set(metrics.arm), set(metrics["round"])) == ({"grpo"}, {0, 1})
    assert api.run_study("smoke", "--dry-run", seeds=[5]) == {}
    Path("rows.csv").write_text("x,y\n1,2\n")
    study = {"study": "s", "data": {"source": "rows.csv"}, "arms": {"a": {"method": "sft"}}}
    with pytest.raises(UserError, match="no question column"):
        api.run_study(
            study, "data", policy={"model": next(results.glob("store/train_sft/*/policy"))}
        )
