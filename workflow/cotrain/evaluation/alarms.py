"""Signs that a run went wrong. docs/evidence.md states each rule."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from cotrain.core.tags import EVALUATOR, GENERATOR
from cotrain.evaluation.learning import Run, never_learned

RUN_AND_ROLE = ["arm", "seed", "role"]
COLUMNS = [*RUN_AND_ROLE, "warning", "detail"]
FEWEST_STEPS = 12  # for a trend
FEWEST_RESPONSES = 10  # of the class that a one-sided evaluator gets wrong
MOST_OVERFLOW = 0.01


class Alarm(NamedTuple):
    warning: str
    detail: str


class Trend(NamedTuple):
    """From a run's first quarter to its last."""

    early: float
    late: float
    error: float  # the standard error of their difference

    @classmethod
    def of(cls, series: pd.Series) -> "Trend":
        size = len(series) // 4
        early, late = series.iloc[:size], series.iloc[-size:]
        return cls(early.mean(), late.mean(), math.sqrt((early.var() + late.var()) / size))

    def rises(self, errors: float) -> bool:
        return self.late - self.early > errors * self.error + 1e-9

    def __str__(self) -> str:
        return f"from {self.early:.3g} to {self.late:.3g}"


def alarms(metrics: pd.DataFrame, training: pd.DataFrame, runs: Sequence[Run] = ()) -> pd.DataFrame:
    rows = list(never_learned(runs, training))
    # In a dialogue or an episode, a full context is the model's own doing.
    single = metrics[
        (metrics.metric == "overflow_rate") & metrics.role.isin([GENERATOR, EVALUATOR])
    ]
    for names, measured in single.groupby(RUN_AND_ROLE, sort=False):
        rows += [(*names, *alarm) for alarm in _overflow(measured)]
    # Test problems count too, since a small validation split may hold few right responses.
    evaluated = metrics[metrics.dataset == metrics.dataset.iloc[0]]
    for (*run, role), measured in evaluated.groupby(RUN_AND_ROLE, sort=False):
        check = _one_verdict if role == EVALUATOR else _below_start
        rows += [(*run, role, *alarm) for alarm in check(measured)]
    for (*run, role), logged in _while_learning(training).groupby(RUN_AND_ROLE, sort=False):
        trends = {
            name: Trend.of(series)
            for name, series in logged.sort_values("step").groupby("metric").value
            if len(series) >= FEWEST_STEPS
        }
        if trends:
            rows += [(*run, role, *alarm) for alarm in _from_trends(trends, role)]
    return pd.DataFrame(rows, columns=COLUMNS)


def has_trends(training: pd.DataFrame) -> bool:
    steps = _while_learning(training).groupby(RUN_AND_ROLE).step.nunique()
    return bool((steps >= FEWEST_STEPS).any())


def _while_learning(training: pd.DataFrame) -> pd.DataFrame:
    """Keep the steps in which a role learns. An idle one's reward says nothing about it."""
    active = training[(training.metric == "learns") & (training.value == 1)]
    return training.merge(active[[*RUN_AND_ROLE, "step"]])


def _in_last_round(measured: pd.DataFrame) -> pd.DataFrame:
    return measured[measured["round"] == measured["round"].max()]


def _overflow(measured: pd.DataFrame) -> Iterator[Alarm]:
    worst = measured.iloc[measured.value.argmax()]
    if worst.value > MOST_OVERFLOW:
        effect = "are left out of its rates" if worst.role == EVALUATOR else "count as wrong"
        detail = (
            f"in round {worst['round']}, {worst.value:.0%} of its prompts on the {worst.split} "
            f"problems of {worst.dataset} filled the context, and {effect}"
        )
        yield Alarm("prompts too long", detail)


def _below_start(measured: pd.DataFrame) -> Iterator[Alarm]:
    """Warn of a run that ends below its start, which means over seeds and trends can miss."""
    greedy = measured[measured.metric == "accuracy"]
    splits = greedy[greedy["round"] == 0].merge(_in_last_round(greedy), on=["split", "n"])
    if problems := splits.n.sum():
        start, end = (splits[column] @ splits.n / problems for column in ("value_x", "value_y"))
        pooled = (start + end) / 2
        if start - end > 3 * math.sqrt(2 * pooled * (1 - pooled) / problems):
            detail = (
                f"greedy accuracy went from {start:.3g} to {end:.3g} on {problems:.0f} problems"
            )
            yield Alarm("worse than its start", detail)


def _one_verdict(measured: pd.DataFrame) -> Iterator[Alarm]:
    """Warn of a one-sided evaluator, by class, since true verdicts may be one-sided too."""
    counts = _in_last_round(measured).groupby("metric").value.sum()
    sizes = {
        truth: sum(
            counts.get(f"{truth}_{cell}", 0) for cell in ("accepted", "rejected", "no_verdict")
        )
        for truth in ("right", "wrong")
    }
    accepted = {truth: counts.get(f"{truth}_accepted", 0) for truth in sizes}
    detail = (
        f"it accepts {accepted['right']:.0f} of {sizes['right']:.0f} right and "
        f"{accepted['wrong']:.0f} of {sizes['wrong']:.0f} wrong responses"
    )
    always = all(accepted[truth] >= 0.9 * size for truth, size in sizes.items())
    never = all(accepted[truth] <= 0.1 * size for truth, size in sizes.items())
    if (always or never) and sizes["wrong" if always else "right"] >= FEWEST_RESPONSES:
        yield Alarm("one verdict only", detail)


def _from_trends(trends: dict[str, Trend], role: str) -> Iterator[Alarm]:
    correct, entropy = trends.get("correct"), trends["entropy"]
    # Near the ceiling, accuracy has no room to rise and certainty is no fault.
    room = correct is None or correct.late < 0.9
    if role != EVALUATOR and room and correct and not correct.rises(errors=1):
        rising = [n for n in ("reward", "step_reward") if n in trends and trends[n].rises(errors=4)]
        if rising:
            yield Alarm(
                "reward rises without accuracy",
                f"{rising[0]} went {trends[rising[0]]}, and the share correct {correct}",
            )
    if room and entropy.late < 0.1 * entropy.early:
        yield Alarm("entropy collapse", f"entropy went {entropy}")
    length, truncated = trends["length"], trends["truncated"]
    if length.late > 2 * length.early or truncated.late > truncated.early + 0.25:
        yield Alarm(
            "runaway length", f"tokens a turn went {length}, and the share truncated {truncated}"
        )
