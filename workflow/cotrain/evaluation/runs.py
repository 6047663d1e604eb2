"""Each seed's own figures, and whether its run collapsed."""

import math
from collections.abc import Iterator

import pandas as pd

from cotrain.core.tags import EVALUATOR
from cotrain.evaluation.scores import HEADLINES

RUN = ["arm", "seed"]
COSTS = ["step", "generated_tokens", "flops"]
FIGURES = ["start", "end", "area", "best_round", "best", "collapsed"]
COLUMNS = [*RUN, "dataset", "role", "metric", *FIGURES, *COSTS]
STANDARD_ERRORS = 3
LEAST_SHARE = 0.25  # of the gain that is usual in its arm


def run_table(scores: pd.DataFrame, positions: pd.DataFrame) -> pd.DataFrame:
    """Summarise each run on the training data's own splits. `positions` has each round's costs."""
    own = scores[(scores.dataset == scores.dataset.iloc[0]) & (scores.role != EVALUATOR)]
    steps = positions.set_index([*RUN, "round"]).step.sort_index()
    measures = own[own.metric.isin(HEADLINES)].groupby(
        ["arm", "dataset", "role", "metric"], sort=False
    )
    rows = [
        {"arm": arm, "dataset": dataset, "role": role, "metric": metric} | figures
        for (arm, dataset, role, metric), measured in measures
        for figures in _seeds(measured, steps[arm])
    ]
    costs = positions.groupby(RUN, sort=False).tail(1)[[*RUN, *COSTS]]
    return pd.DataFrame(rows, columns=COLUMNS[: -len(COSTS)]).merge(costs)[COLUMNS]


def _seeds(measured: pd.DataFrame, steps: pd.Series) -> Iterator[dict[str, object]]:
    means = measured.groupby(["split", "seed", "round"]).score.agg(["mean", "sem"]).unstack("round")
    if not {"test", "validation"} <= set(measured.split):  # a reward may cover neither
        return
    test, curves = means.loc["test"], means.loc["validation", "mean"]
    first, last = test["mean"].columns[[0, -1]]
    starts, ends = test["mean", first], test["mean", last]
    gains = ends - starts
    for seed in gains.dropna().index.intersection(curves.dropna().index):
        curve, spent = curves.loc[seed], steps[seed]
        noise = STANDARD_ERRORS * math.hypot(test["sem", first][seed], test["sem", last][seed])
        usual = max(gains.quantile(0.75), 0)
        room = max(ends.quantile(0.75) - starts[seed], 0)  # a run may start where others end
        stayed = gains[seed] < LEAST_SHARE * usual and min(usual, room) - gains[seed] > noise
        strips = (spent.diff() * curve.rolling(2).mean()).sum()
        yield {
            "seed": seed,
            "start": starts[seed],
            "end": ends[seed],
            "area": strips / spent.iloc[-1] if spent.iloc[-1] else curve.iloc[0],
            "best_round": curve.idxmax(),
            "best": curve.max(),
            "collapsed": "true" if stayed else "false",
        }
