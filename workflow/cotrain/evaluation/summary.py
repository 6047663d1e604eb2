"""The few figures that a run ends with, and that the report opens with."""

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
FAIREST_BASIS = ("compute", "tokens", "steps")


def titles_of(table: pd.DataFrame) -> dict[str, str]:
    """Return the titles of the main metrics, in the words that fit this study's task."""
    return TITLES | (IN_AN_ENVIRONMENT if (table.role == EXECUTOR).any() else {})


def with_interval(metric: str, value: float, low: float, high: float, sign: str = "") -> str:
    """Write a rate in percent, and all else in its own units. `sign` is "+" for a difference."""
    scale, digits = (100, ".1f") if is_rate(metric.removesuffix(GAIN)) else (1, ".3g")
    value_, low_, high_ = (f"{scale * part:{sign}{digits}}" for part in (value, low, high))
    return f"{value_} ({low_} to {high_})"


def headline(results: pd.DataFrame) -> pd.DataFrame:
    """Return each arm's test rows of its main metric, on the first data set that has one."""
    test = results[(results.split == "test") & (results.role != EVALUATOR)]
    parts = [test[:0]]
    for _, rows in test[test.metric.isin(TITLES)].groupby("arm", sort=False):
        own = rows[rows.dataset == rows.dataset.iloc[0]]
        parts.append(own[own.metric == min(own.metric, key=list(TITLES).index)])
    return pd.concat(parts)


def headline_rows(results: pd.DataFrame, costs: pd.DataFrame) -> list[list[str]]:
    """Return a table of text with each arm's start, end and costs, under a row of headings."""
    spent = costs.groupby(["arm", "round"])[["step", "generated_tokens", "flops"]].mean()
    rows = [["arm", "on test problems", "start", "end (95% interval)", "n", "steps", "FLOPs"]]
    for arm, own in headline(results).groupby("arm", sort=False):
        first, last = own.iloc[0], own.iloc[-1]
        start, end = (with_interval(r.metric, r.value, r.low, r.high) for r in (first, last))
        steps, _, flops = spent.loc[arm, last["round"]]
        title = titles_of(results)[last.metric] + ", %" * is_rate(last.metric)
        n = f"{last.problems}" + f" × {last.seeds} seeds" * int(last.seeds > 1)
        rows.append([arm, title, start.split()[0], end, n, f"{steps:.0f}", f"{flops:.2g}"])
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
    for main in headline(results).drop_duplicates("arm").itertuples():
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
