"""Summaries over seeds, from per-problem scores.

`scores` has the columns arm, seed, round, dataset, split, role, metric, trials, problem_id, score.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import pandas as pd

from cotrain.config.study import START
from cotrain.core.rewards import is_reward
from cotrain.core.tags import EVALUATOR
from cotrain.evaluation.intervals import (
    Interval,
    difference_interval,
    mean_interval,
    rate_interval,
    unpaired_interval,
)

MEASURE = ["dataset", "split", "role", "metric"]
RESULT_COLUMNS = ["arm", "round", *MEASURE, "value", "low", "high", "seeds", "problems"]
COMPARISON_COLUMNS = ["arm", "baseline", "basis", *MEASURE, "delta", "low", "high", "seeds"]
ON_START = "balanced_accuracy_on_start"
EQUAL_TOKENS = 0.05  # token counts within this share of each other count as equal

Tokens = Mapping[str, Sequence[float]]  # by arm, the mean over seeds after each round
Measured = tuple[str, str, str]  # an arm, a role and a metric
Moment = tuple[str, int]  # an arm and a round


@dataclass(frozen=True)
class Sheet:
    """One metric of one arm at one moment."""

    scores: pd.DataFrame  # [seeds, problems]
    trials: float
    is_rate: bool = True

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Sheet":
        scores = rows.pivot(index="seed", columns="problem_id", values="score")
        # Not the sum over seeds: until they have trained, all seeds give the same greedy responses.
        if is_reward(rows.metric.iloc[0]):  # which need not cover the same problems in each seed
            return cls(scores.dropna(axis=1), math.inf, is_rate=False)
        return cls(scores, rows.trials.max())

    def rate(self) -> Interval:
        if not self.is_rate:
            return mean_interval(self.scores.to_numpy())
        return rate_interval(self.scores.to_numpy(), self.trials)

    def beside(self, other: "Sheet") -> "Sheet":
        """Keep the seeds and the problems that both have. A metric can be undefined in some."""
        ours, theirs = self.scores, other.scores
        shared = ours.loc[ours.index.isin(theirs.index), ours.columns.isin(theirs.columns)]
        return replace(self, scores=shared)

    def minus(self, other: "Sheet", same_responses: bool = False) -> Interval:
        if not self.is_rate:
            return mean_interval((self.scores - other.scores).to_numpy())
        trials = min(self.trials, other.trials)
        if math.isfinite(trials) and not same_responses:
            return unpaired_interval(self.rate(), other.rate())
        return difference_interval((self.scores - other.scores).to_numpy(), trials)


def results(scores: pd.DataFrame, unseeded: Collection[str] = ()) -> pd.DataFrame:
    """Average over seeds. The `unseeded` arms have the same weights in all, so they count one."""
    sheets = (
        (names, Sheet.of(r)) for names, r in scores.groupby(["arm", "round", *MEASURE], sort=False)
    )
    rows = [
        (*names, *sheet.rate(), *sheet.scores.shape) for names, sheet in sheets if sheet.scores.size
    ]
    table = pd.DataFrame(rows, columns=RESULT_COLUMNS)
    return table.assign(seeds=table.seeds.mask(table.arm.isin(unseeded), 1))


def comparisons(
    scores: pd.DataFrame, tokens: Tokens, unseeded: Collection[str] = ()
) -> pd.DataFrame:
    """Compare each arm with its own start and each other arm, on equal problems."""
    rows, answered, pairs = [], answered_sets(scores), list(_pairs(tokens))
    for measure, group in scores.groupby(MEASURE, sort=False):
        dataset, _, _, metric = measure
        fixed = metric == ON_START or dataset not in answered
        sheets = {moment: Sheet.of(part) for moment, part in group.groupby(["arm", "round"])}
        for arm, baseline, basis, moments in pairs:
            ours, theirs = map(sheets.get, moments)
            if ours is None or theirs is None:
                continue  # an arm without this role, or a round that was not measured here
            ours, theirs = ours.beside(theirs), theirs.beside(ours)
            if ours.scores.size:
                seeds = 1 if arm in unseeded or baseline in unseeded else len(ours.scores)
                rows.append((arm, baseline, basis, *measure, *ours.minus(theirs, fixed), seeds))
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def of_equal_rewards(table: pd.DataFrame, meanings: Mapping[Measured, object]) -> pd.DataFrame:
    """Drop the comparisons of two arms whose rewards have one name and different meanings."""

    def meaning(arm: str, role: str, metric: str) -> object:
        return meanings.get((arm, role, metric.removeprefix("sampled_")))

    alike = [
        row.baseline == START
        or meaning(row.arm, row.role, row.metric) == meaning(row.baseline, row.role, row.metric)
        for row in table.itertuples()
    ]
    return table.loc[alike]


def answered_sets(table: pd.DataFrame) -> set[str]:
    """Return the data sets that the roles answer. The others come with their responses."""
    return set(table.dataset[table.role != EVALUATOR])


def best_against_majority(scores: pd.DataFrame) -> dict[str, tuple[int, Interval]]:
    """Compare each arm's best-of-n with its vote, at its last round on the first test set."""
    found = {}
    test = scores[(scores.split == "test") & (scores.dataset == scores.dataset.iloc[0])]
    for arm, rows in test.groupby("arm", sort=False):
        last = dict(list(rows[rows["round"] == rows["round"].max()].groupby("metric")))
        for n in (name.removeprefix("best_of@") for name in last if name.startswith("best_of@")):
            if f"majority@{n}" in last:  # programs have none
                best, vote = (Sheet.of(last[f"{way}@{n}"]) for way in ("best_of", "majority"))
                found[arm] = int(n), best.minus(vote)
    return found


def rounds_at_equal_tokens(tokens: Tokens, *arms: str) -> list[Moment] | None:
    """Return each arm's round that ended with the cheapest arm's tokens, if all have one."""
    least = min(tokens[arm][-1] for arm in arms)
    margin, moments = least * EQUAL_TOKENS, []
    for arm in arms:
        near = [n for n, spent in enumerate(tokens[arm]) if abs(spent - least) <= margin]
        if not (least and near):
            return None
        moments.append((arm, near[-1]))  # the latest, since only an arm's last round is tested
    return moments


def _pairs(tokens: Tokens) -> Iterator[tuple[str, str, str, list[Moment]]]:
    last = {arm: (arm, len(spent) - 1) for arm, spent in tokens.items()}
    for arm in (arm for arm, spent in tokens.items() if len(spent) > 1):
        yield arm, START, "steps", [last[arm], (arm, 0)]
    for arm, baseline in permutations(tokens, 2):
        yield arm, baseline, "steps", [last[arm], last[baseline]]
        if moments := rounds_at_equal_tokens(tokens, arm, baseline):
            yield arm, baseline, "tokens", moments
