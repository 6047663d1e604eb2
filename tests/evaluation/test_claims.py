"""Claims, and the statistics behind them, on made-up scores and in simulations."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from comparing import comparisons
from cotrain.config.claims import Claim
from cotrain.evaluation.claims import claim_table, holm, verdicts
from cotrain.evaluation.intervals import p_value
from cotrain.evaluation.runs import run_table
from cotrain.evaluation.sheets import Sheet
from cotrain.evaluation.tables import Comparison, compare

PROBLEMS, START = 200, 0.24


def sheet(chance, difficulty, rates, noise=0.02):
    """Each seed's greedy results, where `rates` are their true accuracies before some luck."""
    true = np.clip(rates + noise * chance.normal(size=len(rates)), 0, 1)[:, None]
    ease = stats.norm.cdf((difficulty + chance.normal(size=(len(rates), PROBLEMS))) / 2**0.5)
    scores = pd.DataFrame((ease < true).astype(float))
    return Sheet(scores, np.inf, gain=scores.to_numpy().mean() - START)


@pytest.mark.parametrize(
    ("seeds", "fallen", "both"),
    [(8, START, False), (8, 0.14, False), (8, START, True), (3, START, False), (16, START, False)],
)
def test_intervals_cover_when_a_fifth_of_runs_collapse(seeds, fallen, both):
    chance, runs = np.random.default_rng(0), 400
    covered = np.zeros(2)
    for _ in range(runs):
        difficulty = chance.normal(size=PROBLEMS)
        ours, theirs = (
            sheet(chance, difficulty, np.where(chance.random(seeds) < share, fallen, healthy))
            for healthy, share in ((0.9, 0.2), (0.7, 0.2 * both))
        )
        mean, other = 0.72 + 0.2 * fallen, 0.7 + both * 0.2 * (fallen - 0.7)
        for place, (interval, truth) in enumerate(
            [(ours.minus(theirs), mean - other), (ours.interval(), mean)]
        ):
            covered[place] += interval.low <= truth <= interval.high
    assert (covered / runs >= 0.9).all()


@pytest.mark.parametrize(("healthy", "collapses"), [(START, 0), (0.3, 0), (0.9, 0.2), (0.9, 0.5)])
def test_at_most_one_study_in_twenty_has_a_false_claim_when_nothing_differs(healthy, collapses):
    """Three arms are alike, and each is claimed to beat each other, over eight seeds."""
    chance, studies, false = np.random.default_rng(0), 200, 0
    pairs = [(a, b) for a in "abc" for b in "abc" if a != b]
    place = {"dataset": "d", "role": "generator", "metric": "accuracy"}
    claims = [Claim(arm=a, baseline=b, **place) for a, b in pairs]
    for _ in range(studies):
        difficulty = chance.normal(size=PROBLEMS)
        arms = {
            arm: sheet(chance, difficulty, np.where(chance.random(8) < collapses, START, healthy))
            for arm in "abc"
        }
        found = [
            Comparison(a, b, "steps", "d", "test", "generator", "accuracy", interval_at, 8)
            for a, b in pairs
            # A claim whose 95% interval holds zero fails in any case, and needs no exact p.
            if (interval_at := partial(arms[a].minus, arms[b], False))(0.05).low > 0
        ]
        false += bool(found) and "true" in set(claim_table(claims, found).holds)
    assert false / studies <= 0.05


def test_holms_correction():
    assert holm([0.01, 0.04, 0.03, np.nan]) == pytest.approx([0.04, 0.09, 0.09, 1])


def test_p_is_students_where_nothing_widens_the_interval():
    differences = np.random.default_rng(0).normal(0.1, 1, size=(1, 500))
    ours, theirs = (
        Sheet(pd.DataFrame(x), np.inf, is_rate=False) for x in (differences, 0 * differences)
    )
    expected = stats.ttest_1samp(differences[0], 0).pvalue
    assert p_value(partial(ours.minus, theirs, False)) == pytest.approx(expected, rel=1e-6)


def scores_of(curves, seeds=2):
    """`curves` has each arm's accuracy by round, or a list of those by seed."""
    measure = {"dataset": "d", "role": "generator", "metric": "accuracy", "trials": np.inf}
    return pd.DataFrame(
        {"arm": arm, "seed": seed, "round": n, "split": split, "problem_id": p, **measure}
        | {"score": float(p < round(200 * rate))}
        for arm, own in curves.items()
        for seed, curve in enumerate(own if isinstance(own[0], list) else [own] * seeds)
        for n, rate in enumerate(curve)
        for split in (["validation", "test"] if n in (0, len(curve) - 1) else ["validation"])
        for p in range(200)
    )


def test_a_claim_needs_evidence_its_direction_and_its_margin():
    scores = scores_of({"a": [0.2, 0.8], "b": [0.2, 0.4], "c": [0.2, 0.79]})
    spending = {
        "steps": {arm: [0, 1] for arm in "abc"},
        "compute": {"a": [0, 100], "b": [0, 103], "c": [0, 50]},
    }
    cases = [
        ({"baseline": "b", "margin": 0.4, "basis": "compute"}, "holds."),
        ({"baseline": "start"}, "holds."),
        ({"baseline": "b", "metric": "accuracy_gain"}, "holds."),
        ({"baseline": "b", "margin": 0.41}, "below that margin"),
        ({"baseline": "b", "better": "lower"}, "the other way"),
        ({"baseline": "c"}, "could be chance"),
        ({"baseline": "c", "basis": "compute"}, "did not end at equal cost"),
    ]
    usual = {"arm": "a", "dataset": "d", "role": "generator", "metric": "accuracy"}
    claims = [Claim(**usual | own) for own, _ in cases]
    table = claim_table(claims, list(compare(scores, spending)))
    assert list(table.holds) == ["true"] * 3 + ["false"] * 4
    assert list(table.delta[:6]) == pytest.approx([0.4, 0.6, 0.4, 0.4, 0.4, 0.01])
    assert ((table.low > 0) == (table.p < 0.05)).all()
    for sentence, (_, expected) in zip(verdicts(claims, table), cases, strict=True):
        assert expected in sentence


def test_no_gain_is_claimed_without_a_start():
    scores = scores_of({"a": [0.2, 0.8], "b": [0.2, 0.4]}).query("round == 1")
    claim = Claim(arm="a", baseline="b", dataset="d", role="generator", metric="accuracy_gain")
    table = claim_table([claim], list(compare(scores, {"steps": {"a": [0, 1], "b": [0, 1]}})))
    assert (table.holds[0], table.seeds[0]) == ("false", 0)


def test_areas_follow_each_basis_and_gains_appear_where_starts_differ():
    scores = scores_of({"a": [0.2, 0.6, 0.6], "b": [0.2, 0.2, 0.6], "c": [0.5, 0.5, 0.7]})
    costs = {"a": [0, 10, 100], "b": [0, 50, 100], "c": [0, 1, 2]}
    table = comparisons(scores, costs).query("arm == 'a'")
    deltas = table.set_index(["baseline", "basis", "metric", "split"]).delta
    assert deltas["b", "steps", "accuracy_area", "validation"] == pytest.approx(0.5 - 0.3)
    assert deltas["b", "tokens", "accuracy_area", "validation"] == pytest.approx(0.58 - 0.3)
    assert deltas["c", "steps", "accuracy_gain", "test"] == pytest.approx(0.4 - 0.2)
    assert set(table.query("metric == 'accuracy_gain'").baseline) == {"c"}


def test_every_seed_is_shown_and_collapses_are_marked():
    curves = {
        "a": [[0.2, 0.9, 0.8], [0.2, 0.9, 0.22], [0.2, 0.5, 0.7]],
        "flat": [[0.2, 0.2, 0.21], [0.2, 0.2, 0.19], [0.2, 0.2, 0.0]],
        "high": [[0.6, 0.9, 1.0], [1.0, 1.0, 1.0], [1.0, 0.9, 0.7]],  # two start at the ceiling
    }
    positions = pd.DataFrame(
        {"arm": arm, "seed": seed, "round": n, "step": n, "generated_tokens": 0, "flops": 7 * n}
        for arm in curves
        for seed in range(3)
        for n in range(3)
    )
    table = run_table(scores_of(curves), positions)
    assert list(table.collapsed) == ["false", "true", "false", *["false", "false", "true"] * 2]
    first = table.iloc[0]
    assert (first.end, first.best_round, first.best, first.flops) == (0.8, 1, 0.9, 14)
    assert first.area == pytest.approx((0.55 + 0.85) / 2)
