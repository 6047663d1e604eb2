"""Summaries over seeds, from per-problem scores.

`scores` has the columns arm, seed, round, dataset, split, role, metric, trials, problem_id, score.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import pandas as pd

from cotrain.config.study import START
from cotrain.evaluation.intervals import (
    Interval,
    difference_interval,
    rate_interval,
    unpaired_interval,
)
from cotrain.tasks.formats import EVALUATOR

MEASURE = ["dataset", "split", "role", "metric"]
RESULT_COLUMNS = ["arm", "round", *MEASURE, "value", "low", "high", "seeds", "problems"]
COMPARISON_COLUMNS = ["arm", "baseline", "basis", *MEASURE, "delta", "low", "high", "seeds"]
ON_START = "balanced_accuracy_on_start"
EQUAL_TOKENS = 0.05  # arms that end within this share of each other count as equal

Tokens = Mapping[str, Sequence[float]]  # by arm, the mean over seeds after each round
Moment = tuple[str, float]  # an arm, at a round or between two


@dataclass(frozen=True)
class Sheet:
    """One metric of one arm at one moment."""

    scores: pd.DataFrame  # [seeds, problems]
    trials: float

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Sheet":
        scores = rows.pivot(index="seed", columns="problem_id", values="score")
        # Not the sum over seeds: until they have trained, all seeds give the same greedy responses.
        return cls(scores, rows.trials.max())

    def rate(self) -> Interval:
        return rate_interval(self.scores.to_numpy(), self.trials)

    def beside(self, other: "Sheet") -> "Sheet":
        """With the seeds that both have. A metric can be undefined in some."""
        return Sheet(self.scores[self.scores.index.isin(other.scores.index)], self.trials)

    def minus(self, other: "Sheet", same_responses: bool = False) -> Interval:
        trials = min(self.trials, other.trials)
        if math.isfinite(trials) and not same_responses:
            return unpaired_interval(self.rate(), other.rate())
        return difference_interval((self.scores - other.scores).to_numpy(), trials)

    def towards(self, later: "Sheet", share: float) -> "Sheet":
        scores = (1 - share) * self.beside(later).scores + share * later.beside(self).scores
        return Sheet(scores, min(self.trials, later.trials))


def results(scores: pd.DataFrame) -> pd.DataFrame:
    sheets = (
        (names, Sheet.of(r)) for names, r in scores.groupby(["arm", "round", *MEASURE], sort=False)
    )
    rows = [(*names, *sheet.rate(), *sheet.scores.shape) for names, sheet in sheets]
    return pd.DataFrame(rows, columns=RESULT_COLUMNS)


def comparisons(scores: pd.DataFrame, tokens: Tokens) -> pd.DataFrame:
    """Each arm against its own start and each other arm, on equal problems."""
    rows, answered = [], answered_sets(scores)
    for measure, group in scores.groupby(MEASURE, sort=False):
        dataset, split, _, metric = measure
        fixed = metric == ON_START or dataset not in answered
        sheets = {moment: Sheet.of(part) for moment, part in group.groupby(["arm", "round"])}
        for arm, baseline, basis, moments in _pairs(tokens):
            if split == "test" and any(number % 1 for _, number in moments):
                continue  # a line from the start to the end says too little
            ours, theirs = (_sheet_at(sheets, *moment) for moment in moments)
            if ours is None or theirs is None:
                continue  # an arm without this role, or a round that was not measured here
            ours, theirs = ours.beside(theirs), theirs.beside(ours)
            if seeds := len(ours.scores):
                rows.append((arm, baseline, basis, *measure, *ours.minus(theirs, fixed), seeds))
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def answered_sets(table: pd.DataFrame) -> set[str]:
    """The data sets that the roles answer. The others come with their responses."""
    return set(table.dataset[table.role != EVALUATOR])


def best_against_majority(scores: pd.DataFrame) -> dict[str, tuple[int, Interval]]:
    """By arm, at its last round, on the test problems of the first data set."""
    found = {}
    test = scores[(scores.split == "test") & (scores.dataset == scores.dataset.iloc[0])]
    for arm, rows in test.groupby("arm", sort=False):
        last = dict(list(rows[rows["round"] == rows["round"].max()].groupby("metric")))
        for n in (name.removeprefix("best_of@") for name in last if name.startswith("best_of@")):
            if f"majority@{n}" in last:  # programs have none
                best, vote = (Sheet.of(last[f"{way}@{n}"]) for way in ("best_of", "majority"))
                found[arm] = int(n), best.minus(vote)
    return found


def _pairs(tokens: Tokens) -> Iterator[tuple[str, str, str, list[Moment]]]:
    last = {arm: (arm, len(spent) - 1) for arm, spent in tokens.items()}
    for arm in (arm for arm, spent in tokens.items() if len(spent) > 1):
        yield arm, START, "steps", [last[arm], (arm, 0)]
    for pair in permutations(tokens, 2):
        yield *pair, "steps", [last[arm] for arm in pair]
        least, most = sorted(tokens[arm][-1] for arm in pair)
        if least:
            costlier = [a for a in pair if tokens[a][-1] == most > least * (1 + EQUAL_TOKENS)]
            moments = [(a, _round_at(tokens[a], least)) if a in costlier else last[a] for a in pair]
            yield *pair, "tokens", moments


def _round_at(spent: Sequence[float], budget: float) -> float:
    after = bisect_left(spent, budget)
    return after - (spent[after] - budget) / (spent[after] - spent[after - 1])


def _sheet_at(sheets: Mapping[Moment, Sheet], arm: str, moment: float) -> Sheet | None:
    before, after = (sheets.get((arm, near)) for near in (math.floor(moment), math.ceil(moment)))
    if before is None or after is None:
        return None
    return before if before is after else before.towards(after, moment % 1)
