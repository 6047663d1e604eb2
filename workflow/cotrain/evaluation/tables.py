"""Summaries over seeds, from per-problem scores.

`scores` has the columns arm, seed, round, dataset, split, role, metric, trials, problem_id, score.
"""

from collections.abc import Iterator
from itertools import permutations

import pandas as pd

from cotrain.config.study import START
from cotrain.evaluation.intervals import difference_interval, rate_interval

MEASURE = ["dataset", "split", "role", "metric"]
RESULT_COLUMNS = ["arm", "round", *MEASURE, "value", "low", "high", "seeds", "problems"]
COMPARISON_COLUMNS = ["arm", "baseline", "basis", *MEASURE, "delta", "low", "high", "seeds"]


def results(scores: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for names, group in scores.groupby(["arm", "round", *MEASURE], sort=False):
        table = _by_seed_and_problem(group)
        trials = group.groupby("seed").trials.first().sum()
        rows.append((*names, *rate_interval(table.to_numpy(), trials), *table.shape))
    return pd.DataFrame(rows, columns=RESULT_COLUMNS)


def comparisons(scores: pd.DataFrame) -> pd.DataFrame:
    """Each arm at its last round against its own start and each other arm, on equal problems."""
    last_rounds = scores.groupby("arm", sort=False)["round"].max().to_dict()
    rows = []
    for measure, group in scores.groupby(MEASURE, sort=False):
        tables = {key: _by_seed_and_problem(g) for key, g in group.groupby(["arm", "round"])}
        for ours, baseline, theirs in _pairs(last_rounds):
            if ours not in tables or theirs not in tables:
                continue  # an arm without this role, or a metric that is undefined there
            differences = (tables[ours] - tables[theirs]).dropna()
            if len(differences):
                interval = difference_interval(differences.to_numpy())
                rows.append((ours[0], baseline, "steps", *measure, *interval, len(differences)))
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def _pairs(last_rounds: dict[str, int]) -> Iterator[tuple[tuple[str, int], str, tuple[str, int]]]:
    for arm, last in last_rounds.items():
        if last > 0:
            yield (arm, last), START, (arm, 0)
    for ours, theirs in permutations(last_rounds.items(), 2):
        yield ours, theirs[0], theirs


def _by_seed_and_problem(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.pivot(index="seed", columns="problem_id", values="score")
