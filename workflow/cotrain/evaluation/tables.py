"""Summaries over seeds, from per-problem scores.

`scores` has the columns arm, seed, round, dataset, split, role, metric, trials, problem_id, score.
"""

import math
from collections.abc import Iterator
from itertools import permutations

import pandas as pd

from cotrain.config.study import START
from cotrain.evaluation.intervals import (
    Interval,
    difference_interval,
    rate_interval,
    unpaired_interval,
)

MEASURE = ["dataset", "split", "role", "metric"]
RESULT_COLUMNS = ["arm", "round", *MEASURE, "value", "low", "high", "seeds", "problems"]
COMPARISON_COLUMNS = ["arm", "baseline", "basis", *MEASURE, "delta", "low", "high", "seeds"]


def results(scores: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (*names, *_rate(group), group.seed.nunique(), group.problem_id.nunique())
        for names, group in scores.groupby(["arm", "round", *MEASURE], sort=False)
    ]
    return pd.DataFrame(rows, columns=RESULT_COLUMNS)


def comparisons(scores: pd.DataFrame) -> pd.DataFrame:
    """Each arm at its last round against its own start and each other arm, on equal problems."""
    last_rounds = scores.groupby("arm", sort=False)["round"].max().to_dict()
    rows = []
    for measure, group in scores.groupby(MEASURE, sort=False):
        snapshots = dict(list(group.groupby(["arm", "round"])))
        for ours, baseline, theirs in _pairs(last_rounds):
            if ours not in snapshots or theirs not in snapshots:
                continue  # an arm without this role, or a metric that is undefined there
            if seeds := set(snapshots[ours].seed) & set(snapshots[theirs].seed):
                pair = (
                    side[side.seed.isin(seeds)] for side in (snapshots[ours], snapshots[theirs])
                )
                rows.append((ours[0], baseline, "steps", *measure, *_difference(*pair), len(seeds)))
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def _rate(scores: pd.DataFrame) -> Interval:
    # Not the sum over seeds: until they have trained, all seeds give the same greedy responses.
    return rate_interval(_by_seed_and_problem(scores).to_numpy(), scores.trials.max())


def _difference(ours: pd.DataFrame, theirs: pd.DataFrame) -> Interval:
    if math.isfinite(ours.trials.max()):  # a rate over responses, and each side has its own
        return unpaired_interval(_rate(ours), _rate(theirs))
    return difference_interval(
        (_by_seed_and_problem(ours) - _by_seed_and_problem(theirs)).to_numpy()
    )


def _pairs(last_rounds: dict[str, int]) -> Iterator[tuple[tuple[str, int], str, tuple[str, int]]]:
    for arm, last in last_rounds.items():
        if last > 0:
            yield (arm, last), START, (arm, 0)
    for ours, theirs in permutations(last_rounds.items(), 2):
        yield ours, theirs[0], theirs


def _by_seed_and_problem(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.pivot(index="seed", columns="problem_id", values="score")
