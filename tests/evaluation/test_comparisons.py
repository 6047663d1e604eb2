import numpy as np
import pandas as pd
import pytest

from cotrain.evaluation.audit import Judged, verdict_rates
from cotrain.evaluation.findings import Findings
from cotrain.evaluation.tables import Sheet, comparisons

TOKENS = {"cheap": [0, 100, 200], "dear": [0, 160, 320], "equal": [0, 205, 205], "sft": [0]}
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
        for split in (("validation",) if number == 1 else ("validation", "test"))
        for seed in range(seeds)
        for n in range(100)
    )


def test_at_equal_tokens_the_costlier_arm_is_taken_between_its_rounds():
    deltas = (
        comparisons(scores_of(2), TOKENS).set_index(["basis", "split", "arm", "baseline"]).delta
    )
    assert deltas["steps", "test", "dear", "cheap"] == pytest.approx(0.2)
    # 200 tokens are a quarter of the way from 160 to 320, so from 0.3 to 0.7 they are at 0.4.
    assert deltas["tokens", "validation", "dear", "cheap"] == pytest.approx(-0.1)
    assert deltas["tokens", "validation", "cheap", "dear"] == pytest.approx(0.1)
    on_test = deltas.sort_index()["tokens", "test"]
    assert on_test.to_dict() == {("cheap", "equal"): 0, ("equal", "cheap"): 0}
    assert "sft" not in deltas["tokens"].index.get_level_values("arm")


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
    assert ("one seed only" in text) is (seeds == 1)
    assert (
        "dear against cheap on d, after 20 steps each, with 1.6 times the tokens: it is 20.0 "
        "points ahead in greedy accuracy (+12.0 to +28.0). At equal tokens, interpolated on "
        "validation problems, it is 10.0 points behind"
    ) in text
    assert "it shows no detectable difference in greedy accuracy (+0.0; -3.6 to +3.6)" in text
    assert "rough guess" not in text
    spent.loc[(spent.arm == "dear") & (spent["round"] == 1), "generated_tokens"] = 210
    early = Findings(spent, comparisons(scores_of(seeds), TOKENS), alarms, {}).table().text
    assert "inside the first round of dear, so it is a rough guess" in " ".join(early)
    assert "after 0 steps against 20: it is 30.0 points behind" in text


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


def test_test_problems_are_never_interpolated():
    scores = scores_of(1).query("round != 1").replace({"round": {2: 1}})
    table = comparisons(scores, {"cheap": [0, 200], "dear": [0, 320]})
    assert set(table.query("basis == 'tokens'").split) == {"validation"}
