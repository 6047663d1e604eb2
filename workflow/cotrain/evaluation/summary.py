"""The few figures that a run ends with, and that the report opens with."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from cotrain.config.study import START
from cotrain.core.tags import EVALUATOR, EXECUTOR
from cotrain.evaluation.scores import GAIN, is_rate

# The metrics that say how good a system is. A study's main one is the first that it has.
TITLES = {
    "accuracy": "greedy accuracy",
    "sampled_accuracy": "sampled accuracy",
    "f1": "F1",
    "score": "score",
    "reward": "greedy reward",
    "sampled_reward": "sampled reward",
    "pair_accuracy": "accuracy on pairs",
    "method_prefers_chosen": "how often the chosen response is the likelier",
    "agreement": "agreement among its answers",
}
IN_AN_ENVIRONMENT = {"accuracy": "greedy success", "sampled_accuracy": "sampled success"}
JUDGING = {"balanced_accuracy": "evaluator's balanced accuracy"}
CAUTIONS = ("Not held out", "Collapses", "Not compared")  # topics of the findings
FAIREST_BASIS = ("compute", "tokens", "steps")


def titles_of(table: pd.DataFrame) -> dict[str, str]:
    """Return the titles of the main metrics, in the words that fit this study's task."""
    return TITLES | (IN_AN_ENVIRONMENT if (table.role == EXECUTOR).any() else {})


def number(value: float, sign: str = "") -> str:
    """Write a value in its own units, with at least three digits and without a needless power."""
    if math.isnan(value):
        return "unknown"
    size = abs(value)
    return (
        f"{value:{sign}{'.3g' if size < 100 or size >= 1e7 else '.1f' if size < 1e3 else ',.0f'}}"
    )


def with_interval(metric: str, value: float, low: float, high: float, sign: str = "") -> str:
    """Write a rate in percent, and all else in its own units. `sign` is "+" for a difference."""
    in_percent = is_rate(metric.removesuffix(GAIN))
    parts = (f"{100 * x:{sign}.1f}" if in_percent else number(x, sign) for x in (value, low, high))
    return "{} ({} to {})".format(*parts)


def of_first_roles(table: pd.DataFrame) -> pd.DataFrame:
    """Where several roles of an arm have one metric, such as a reward, keep the first's rows."""
    return table[table.role == table.groupby(["arm", "metric"]).role.transform("first")]


def mean_costs(costs: pd.DataFrame) -> pd.DataFrame:
    """Return the costs by arm and round. If one seed's is unknown, so is the mean."""
    rounds = costs.groupby(["arm", "round"], sort=False)
    return rounds[["step", "generated_tokens", "flops"]].mean(skipna=False)


def headline(results: pd.DataFrame) -> pd.DataFrame:
    """Return each arm's test rows of its main metric, on the first data set that has one.

    If every arm has an evaluator, the study may be about those, so their rows follow.
    """
    test = results[results.split == "test"]
    judging = test[(test.role == EVALUATOR) & test.metric.isin(JUDGING)]
    others = of_first_roles(test[(test.role != EVALUATOR) & test.metric.isin(TITLES)])
    parts, order = [test[:0]], [*TITLES, *JUDGING]
    for table in [others, *[judging] * (set(judging.arm) == set(results.arm))]:
        for _, rows in table.groupby("arm", sort=False):
            own = rows[rows.dataset == rows.dataset.iloc[0]]
            parts.append(own[own.metric == min(own.metric, key=order.index)])
    return pd.concat(parts)


def headline_rows(results: pd.DataFrame, costs: pd.DataFrame) -> list[list[str]]:
    """Return a table of text with each arm's start, end and costs, under a row of headings."""
    spent, titles = mean_costs(costs), titles_of(results) | JUDGING
    rows = [["arm", "on test problems", "start", "end (95% interval)", "n", "steps", "FLOPs"]]
    for (arm, metric), own in headline(results).groupby(["arm", "metric"], sort=False):
        first, last = own.iloc[0], own.iloc[-1]
        start, end = (with_interval(metric, r.value, r.low, r.high) for r in (first, last))
        start = start.split()[0] if first["round"] == 0 else ""
        steps, _, flops = spent.loc[arm, last["round"]]
        n = f"{last.problems}" + f" × {last.seeds} seeds" * int(last.seeds > 1)
        title = titles[metric] + ", %" * is_rate(metric)
        rows.append([arm, title, start, end, n, f"{steps:.0f}", number(flops)])
    return rows


def main_differences(
    results: pd.DataFrame, comparisons: pd.DataFrame, claims: pd.DataFrame
) -> pd.DataFrame:
    """Return the claims. Without any, set each arm against the first, or else its own start."""
    if len(claims):
        return claims
    return pd.DataFrame(_against_first(results, comparisons), columns=comparisons.columns)


def _against_first(results: pd.DataFrame, comparisons: pd.DataFrame) -> Iterator[Any]:
    test, first = comparisons[comparisons.split == "test"], results.arm.iloc[0]
    for main in headline(results).drop_duplicates(["arm", "metric"]).itertuples():
        own = test[(test.arm == main.arm) & (test.dataset == main.dataset)]
        own = own[(own.metric == main.metric) & (own.role == main.role)]
        ranked = (
            row
            for baseline in (first, START)
            for basis in FAIREST_BASIS
            for row in own[(own.baseline == baseline) & (own.basis == basis)].to_dict("records")
        )
        if row := next(ranked, None):
            yield row
