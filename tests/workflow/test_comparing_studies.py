"""`cotrain compare`, which sets the arms of two studies against each other."""

import math

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from cotrain.cli import app
from cotrain.errors import UserError
from cotrain.evaluation.sheets import Sheet
from cotrain.pipeline.history import note_start
from studies import plan_of, run


def evaluated(results, name, through="evaluate", changes=None, **top_level):
    plan = plan_of(results, changes, study=name, rounds=1, **top_level)
    note_start(plan.freeze())
    run(plan, through=through)
    return plan.folder


def compared(one, other, file):
    arguments = ["compare", str(one), str(other), "-o", str(file)]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    return output, pd.read_csv(file)


def test_two_studies_give_the_interval_of_one_that_has_both_arms(results, tmp_path):
    both = evaluated(results, "both")
    one, other = (evaluated(results, arm, only_arms=[arm]) for arm in ("selfplay", "grpo"))
    output, table = compared(one, other, tmp_path / "a.csv")
    within = pd.read_csv(both / "tables" / "comparisons.csv").query(
        "arm == 'selfplay' and baseline == 'grpo' and basis == 'steps' and split == 'test'"
    )
    ends = ["delta", "low", "high"]
    expected = within.set_index("metric").loc[["accuracy", "sampled_accuracy"], ends]
    pd.testing.assert_frame_equal(table.set_index("metric")[ends], expected)
    assert table.paired.all() and "selfplay/selfplay  grpo/grpo" in output
    with pytest.raises(UserError, match="exists already"):
        compared(one, other, tmp_path / "a.csv")
    with pytest.raises(UserError, match="target `evaluate` first"):
        compared(evaluated(results, "new", "sft", seeds=[5]), other, tmp_path / "b.csv")


def test_problems_pair_by_their_content_and_not_by_their_ids(tmp_path, model_folder):
    def study(name, numbers, file="sums"):
        (tmp_path / name).mkdir()
        for split, own in ((file, range(100, 120)), ("test", numbers)):
            rows = (f"{place},a: {n} + 1,{n % 5}\n" for place, n in enumerate(own))
            (tmp_path / name / f"{split}.csv").write_text(f"id,question,answer\n{''.join(rows)}")
        data = {
            "source": f"{tmp_path}/{name}/{file}.csv",
            "test_file": f"{tmp_path}/{name}/test.csv",
        }
        policy = {"model": str(model_folder)}
        settings = {"data": data, "policy": policy, "arms": {"base": {"method": "sft"}}}
        return evaluated(tmp_path / "results", name, **settings)

    first = study("first", range(10))
    _, table = compared(first, study("reversed", range(9, 1, -1), "renamed"), tmp_path / "a.csv")
    assert table.paired.all() and (table.problems == 8).all() and table.delta[0] == 0
    _, table = compared(first, study("others", range(5, 15)), tmp_path / "b.csv")
    assert not table.paired.any()
    with pytest.raises(UserError, match="share no metric"):
        compared(first, study("unrelated", range(20, 30), "renamed"), tmp_path / "c.csv")


def test_intervals_cover_the_truth_when_the_seeds_differ():
    chance, covered = np.random.default_rng(0), []

    def sheet(rates, seeds):
        own = rates + chance.normal(0, 0.05, (len(seeds), 1))
        return Sheet(pd.DataFrame(chance.random(own.shape) < own, seeds).astype(float), math.inf)

    for _ in range(200):
        rates = chance.uniform(0.2, 0.7, 300)
        _, low, high = sheet(rates + 0.1, [0, 1, 2]).minus_other_study(sheet(rates, [3, 4, 5, 6]))
        covered.append((low <= 0.1 <= high, high - low))
    share, width = np.mean(covered, axis=0)
    assert share >= 0.93 and width < 0.4
