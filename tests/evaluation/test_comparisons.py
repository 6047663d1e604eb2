from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from comparing import comparisons
from cotrain.evaluation.audit import Judged, verdict_rates
from cotrain.evaluation.findings import Findings
from cotrain.evaluation.sheets import Sheet
from cotrain.evaluation.tables import results

SPLITS = ("validation", "test")
TOKENS = {"cheap": [0, 100, 200], "dear": [0, 202, 320], "equal": [0, 205, 205], "sft": [0]}
ACCURACY = {
    "cheap": [0.2, 0.4, 0.5],
    "dear": [0.2, 0.3, 0.7],
    "equal": [0.2, 0.5, 0.5],
    "sft": [0.2],
}


def scores_of(seeds):
    measure = {"dataset": "d", "role": "generator", "metric": "accuracy", "trials": np.inf}
    return pd.DataFrame(
        measure
        | {
            "arm": arm,
            "seed": seed,
            "round": number,
            "split": split,
            "problem_id": n,
            "score": float(n < 100 * rate),
        }
        for arm, rates in ACCURACY.items()
        for number, rate in enumerate(rates)
        for split in (("validation",) if number == 1 else SPLITS)
        for seed in range(seeds)
        for n in range(100)
    )


def test_equal_tokens_compares_only_rounds_that_were_measured():
    table = comparisons(scores_of(2), TOKENS).query("basis == 'tokens' and metric == 'accuracy'")
    assert table.set_index(["split", "arm", "baseline"]).delta.to_dict() == pytest.approx(
        {
            # Both end with about 200 tokens, which `dear` has generated after its first round.
            **{(split, *pair): 0 for split in SPLITS for pair in permutations(["cheap", "equal"])},
            **{("validation", "dear", arm): -0.2 for arm in ("cheap", "equal")},
            **{("validation", arm, "dear"): 0.2 for arm in ("cheap", "equal")},
        }
    )


@pytest.mark.parametrize("dear", [[0, 1000, 2000], [0, 185, 320], [0, 211, 320]])
def test_no_figure_is_made_up_between_two_rounds(dear):
    table = comparisons(scores_of(1), {"cheap": TOKENS["cheap"], "dear": dear})
    assert set(table.basis) == {"steps"}


def test_an_arm_with_one_set_of_weights_counts_as_one_seed():
    scores = scores_of(3)
    assert results(scores, ["sft"]).groupby("arm").seeds.max()[["sft", "dear"]].tolist() == [1, 3]
    table = comparisons(scores, TOKENS, ["sft"])
    with_sft = (table.arm == "sft") | (table.baseline == "sft")
    assert set(table.seeds[with_sft]) == {1} and set(table.seeds[~with_sft]) == {3}


@pytest.mark.parametrize("seeds", [1, 2])
def test_findings_say_what_the_intervals_show(seeds):
    spent = pd.DataFrame(
        {"arm": arm, "seed": seed, "round": n, "step": 10 * n, "generated_tokens": count}
        for arm, tokens in TOKENS.items()
        for n, count in enumerate(tokens)
        for seed in range(seeds)
    )
    alarms = pd.DataFrame(columns=["arm", "seed", "role", "warning", "detail"])
    text = " ".join(Findings(spent, comparisons(scores_of(seeds), TOKENS), alarms, {}).table().text)
    # Several seeds allow for the loss of a quarter of each arm's gain, which is 50 and 30 points.
    low, even = ("+12.0", "3.6") if seeds == 1 else ("+7.5", "7.5")
    assert ("one seed only" in text) is (seeds == 1)
    assert (
        "dear against cheap on d, after 20 steps each, with 1.6 times the tokens: it is 20.0 "
        f"points ahead in greedy accuracy ({low} to +28.0). On validation problems, in rounds "
        "that end with equal tokens, it is 20.0 points behind"
    ) in text
    assert (
        f"it shows no detectable difference in greedy accuracy (+0.0; -{even} to +{even})" in text
    )
    assert "after 0 steps against 20: it is 30.0 points behind" in text
    acting = comparisons(scores_of(seeds).assign(role="executor"), TOKENS)
    text = " ".join(Findings(spent, acting, alarms, {}).table().text)
    assert "20.0 points ahead in greedy success" in text and "accuracy" not in text


@pytest.mark.parametrize(("seeds", "seed_spread"), [(1, 0), (3, 0.2), (5, 0), (5, 0.2), (5, 0.6)])
def test_with_no_true_difference_in_accuracy_about_one_interval_in_twenty_excludes_zero(
    seeds, seed_spread
):
    """Problems differ in difficulty, each arm finds some easier, and runs differ in luck."""
    chance, excluded = np.random.default_rng(0), 0
    for _ in range(600):
        difficulty, sheets = 1.5 * chance.normal(size=200), []
        for _ in range(2):
            skill = seed_spread * chance.normal(size=(seeds, 1)) + chance.normal(size=200)
            right = chance.logistic(size=(seeds, 200)) < skill - difficulty
            sheets.append(Sheet(pd.DataFrame(right.astype(float)), np.inf))
        interval = sheets[0].minus(sheets[1])
        excluded += not interval.low <= 0 <= interval.high
    assert 0.025 <= excluded / 600 <= 0.08


@pytest.mark.parametrize("same_responses", [False, True])
def test_the_same_holds_for_balanced_accuracy_with_several_responses_a_problem(same_responses):
    chance, excluded = np.random.default_rng(0), 0

    def responses():
        return chance.random((80, 3)) < chance.random((80, 1)), 0.5 + 0.5 * chance.random((80, 1))

    def sheet(right, ease):
        true = chance.random((80, 3)) < ease
        judged = [Judged(p, bool(r), bool(r == true[p, n])) for (p, n), r in np.ndenumerate(right)]
        *_, balanced = verdict_rates(judged)
        return Sheet(pd.DataFrame([list(balanced.per_problem.values())]), balanced.trials)

    for _ in range(400):
        ours = responses()
        theirs = ours if same_responses else responses()
        interval = sheet(*ours).minus(sheet(*theirs), same_responses)
        excluded += not interval.low <= 0 <= interval.high
    assert 0.02 <= excluded / 400 <= 0.08
