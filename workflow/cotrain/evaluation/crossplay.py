"""The table of cross-play, in which each round's evaluator judges each round's responses."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cotrain.core.credit import group_by
from cotrain.evaluation.intervals import rate_interval
from cotrain.evaluation.scores import Metric

COLUMNS = [
    "arm", "seed", "evaluator_round", "generator_round", "metric", "value", "n",
    "mean_low", "mean_high",
]  # fmt: skip


class Meeting(NamedTuple):
    """One round's evaluator on another round's responses."""

    arm: str
    seed: int
    dataset: str
    round: int
    generator_round: int


def crossplay_table(meetings: Mapping[Meeting, Sequence[Metric]]) -> pd.DataFrame:
    """Return a row for each seed and cell, with the interval of that cell's mean over seeds."""
    found = [(meeting, metric) for meeting, metrics in meetings.items() for metric in metrics]

    def cell(pair: tuple[Meeting, Metric]) -> object:
        return pair[0]._replace(seed=0), pair[1].metric

    ends = {cell(own[0]): _ends([metric for _, metric in own]) for own in group_by(found, cell)}
    rows = [
        (
            m.arm,
            m.seed,
            m.round,
            m.generator_round,
            own.metric,
            own.value,
            own.n,
            *ends[cell((m, own))],
        )
        for m, own in found
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _ends(seeds: Sequence[Metric]) -> tuple[float, float]:
    scores = [metric.per_problem or {} for metric in seeds]
    if not (shared := [name for name in scores[0] if all(name in own for own in scores)]):
        return math.nan, math.nan
    table = np.array([[own[name] for name in shared] for own in scores], dtype=float)
    return rate_interval(table, max(metric.trials for metric in seeds))[1:]
