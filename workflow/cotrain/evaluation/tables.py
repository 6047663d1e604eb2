"""Summaries over seeds, from per-problem scores.

`scores` has the columns arm, seed, round, dataset, split, role, metric, trials, problem_id, score.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise, permutations
from operator import add
from typing import NamedTuple

import pandas as pd

from cotrain.config.study import START
from cotrain.core.tags import EVALUATOR
from cotrain.evaluation.intervals import ALPHA, Interval
from cotrain.evaluation.scores import AREA, DIAGNOSTICS, GAIN, HEADLINES
from cotrain.evaluation.sheets import Sheet

MEASURE = ["dataset", "split", "role", "metric"]
RESULT_COLUMNS = ["arm", "round", *MEASURE, "value", "low", "high", "seeds", "problems"]
COMPARISON_COLUMNS = ["arm", "baseline", "basis", *MEASURE, "delta", "low", "high", "seeds"]
ON_START = "balanced_accuracy_on_start"
EQUAL_COST = 0.05  # costs within this share of each other count as equal

Costs = Mapping[str, Sequence[float]]  # by arm, the mean over seeds after each round
Spending = Mapping[str, Costs]  # by basis: `steps`, `tokens` and `compute`
Measured = tuple[str, str, str]  # an arm, a role and a metric
Moment = tuple[str, int]  # an arm and a round


class Comparison(NamedTuple):
    arm: str
    baseline: str
    basis: str
    dataset: str
    split: str
    role: str
    metric: str
    interval_at: Callable[[float], Interval]  # given alpha
    seeds: int
    is_new: bool = (
        True  # unless it is a difference of gains from one start, and so that of the ends
    )


def results(scores: pd.DataFrame, unseeded: Collection[str] = ()) -> pd.DataFrame:
    """Average over seeds. The `unseeded` arms have the same weights in all, so they count one."""
    sheets = {
        (*moment, *measure): sheet
        for measure, group in scores.groupby(MEASURE, sort=False)
        for moment, sheet in sheets_of(group).items()
    }
    order = scores[["arm", "round", *MEASURE]].drop_duplicates().itertuples(index=False)
    found = ((names, sheets.get(tuple(names))) for names in order)
    rows = [(*names, *sheet.interval(), *sheet.scores.shape) for names, sheet in found if sheet]
    table = pd.DataFrame(rows, columns=RESULT_COLUMNS)
    return table.assign(seeds=table.seeds.mask(table.arm.isin(unseeded), 1))


def sheets_of(measure: pd.DataFrame) -> dict[Moment, Sheet]:
    """Return each arm's and round's sheet of one metric, with its gain over round 0."""
    sheets = {moment: Sheet.of(part) for moment, part in measure.groupby(["arm", "round"])}
    return {m: own.after(sheets.get((m[0], 0))) for m, own in sheets.items() if own.scores.size}


def compare(
    scores: pd.DataFrame, spending: Spending, unseeded: Collection[str] = ()
) -> Iterator[Comparison]:
    """Compare each arm with its own start and each other arm, on equal problems."""
    answered, pairs = answered_sets(scores), list(_pairs(spending))
    for (dataset, split, role, metric), group in scores.groupby(MEASURE, sort=False):
        if metric in DIAGNOSTICS:
            continue
        fixed, sheets = metric == ON_START or dataset not in answered, sheets_of(group)
        for arm, baseline, basis, moments in pairs:
            views = {metric: [sheets.get(moment) for moment in moments]}
            if metric in HEADLINES and baseline != START:
                views[metric + GAIN] = _gains(sheets, moments)
            if metric in HEADLINES and split == "validation":
                views[metric + AREA] = [area(sheets, spending[basis], m) for m in moments]
            for name, (ours, theirs) in views.items():
                # An arm may lack the role, or a round may not have been measured here.
                if ours and theirs and (ours := ours.beside(theirs)).scores.size:
                    seeds = 1 if arm in unseeded or baseline in unseeded else len(ours.scores)
                    interval_at = partial(ours.minus, theirs.beside(ours), fixed)
                    place = arm, baseline, basis, dataset, split, role
                    is_new = name != metric + GAIN or _start_apart(sheets, arm, baseline)
                    yield Comparison(*place, name, interval_at, seeds, is_new)


def comparison_table(comparisons: Iterable[Comparison]) -> pd.DataFrame:
    rows = [(*own[:7], *own.interval_at(ALPHA), own.seeds) for own in comparisons if own.is_new]
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def _gains(sheets: Mapping[Moment, Sheet], moments: Sequence[Moment]) -> list[Sheet | None]:
    pairs = ((sheets.get((arm, number)), sheets.get((arm, 0))) for arm, number in moments)
    return [end and start and end.gains_over(start) for end, start in pairs]


def _start_apart(sheets: Mapping[Moment, Sheet], arm: str, baseline: str) -> bool:
    return not sheets[arm, 0].scores.equals(sheets[baseline, 0].scores)


def area(sheets: Mapping[Moment, Sheet], costs: Costs, end: Moment) -> Sheet | None:
    """Return the mean height of an arm's curve up to a round, by the trapezoid rule over costs."""
    arm, last = end
    spent, curve = costs[arm][: last + 1], [sheets.get((arm, n)) for n in range(last + 1)]
    points = [(cost, sheet.scores) for cost, sheet in zip(spent, curve, strict=True) if sheet]
    if len(points) <= last or math.isnan(spent[-1]) or not curve[0]:
        return None
    if not spent[-1]:
        return curve[0]
    strips = [(b - a) * (left + right) / 2 for (a, left), (b, right) in pairwise(points)]
    heights = (reduce(add, strips) / spent[-1]).dropna(how="all").dropna(axis=1)
    return replace(curve[0], scores=heights).after(curve[0])


def of_equal_rewards(
    comparisons: Iterable[Comparison], meanings: Mapping[Measured, object]
) -> list[Comparison]:
    """Drop the comparisons of two arms whose rewards have one name and different meanings."""

    def meaning(arm: str, own: Comparison) -> object:
        name = own.metric.removeprefix("sampled_")
        plain = name.removesuffix(GAIN).removesuffix(AREA)
        return meanings.get((arm, own.role, name), meanings.get((arm, own.role, plain)))

    return [
        c for c in comparisons if c.baseline == START or meaning(c.arm, c) == meaning(c.baseline, c)
    ]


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


def rounds_at_equal_cost(costs: Costs, *arms: str) -> list[Moment] | None:
    """Return each arm's round that ended at the cheapest arm's cost, if all have one."""
    least = min(costs[arm][-1] for arm in arms)
    margin, moments = least * EQUAL_COST, []
    for arm in arms:
        near = [n for n, spent in enumerate(costs[arm]) if abs(spent - least) <= margin]
        if not (least and near) or math.isnan(costs[arm][-1]):
            return None
        moments.append((arm, near[-1]))  # the latest, since only an arm's last round is tested
    return moments


def _pairs(spending: Spending) -> Iterator[tuple[str, str, str, list[Moment]]]:
    last = {arm: (arm, len(spent) - 1) for arm, spent in spending["steps"].items()}
    for arm in (arm for arm, (_, rounds) in last.items() if rounds):
        yield arm, START, "steps", [last[arm], (arm, 0)]
    for arm, baseline in permutations(last, 2):
        yield arm, baseline, "steps", [last[arm], last[baseline]]
        for basis in (basis for basis in spending if basis != "steps"):
            if moments := rounds_at_equal_cost(spending[basis], arm, baseline):
                yield arm, baseline, basis, moments
