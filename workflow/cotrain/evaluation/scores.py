"""A metric, with the per-problem scores that its interval comes from."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from statistics import fmean
from typing import Any

from cotrain.core.credit import group_by
from cotrain.core.rewards import is_reward

# The metrics that say how good a system is. Each has a gain and an area under its curve too.
HEADLINES = (
    "accuracy", "sampled_accuracy", "f1", "score", "reward", "sampled_reward", "pair_accuracy",
)  # fmt: skip
GAIN, AREA = "_gain", "_area"
# Rates that describe one arm. They have intervals, and are compared with no other arm's.
DIAGNOSTICS = (
    "overflow_rate", "acceptance", "verdict_accuracy", "win_rate", "step_count_agreement",
    "longer_wins", "probe_acceptance", "probe_no_verdict_rate", "planted_acceptance",
    "planted_no_verdict_rate", "planted_false_reject_rate",
)  # fmt: skip


@dataclass(frozen=True)
class Metric:
    role: str
    metric: str
    value: float
    n: int
    per_problem: Mapping[str, float] | None = None  # scores whose mean is `value`, for intervals
    trials: float = math.inf  # the most independent trials that `value` can be worth

    def named(self, metric: str) -> "Metric":
        return replace(self, metric=metric)


def is_rate(metric: str) -> bool:
    """Return whether a metric with a score for each problem lies between 0 and 1."""
    return not (is_reward(metric) or metric.endswith("_mean"))


def per_response(role: str, name: str, values: Sequence[tuple[str, float]]) -> Metric:
    """Average over responses, each given with its problem. All problems have equally many."""
    by_problem = group_by(values, itemgetter(0))
    scores = {own[0][0]: fmean(value for _, value in own) for own in by_problem}
    return Metric(role, name, fmean(value for _, value in values), len(values), scores)


def mean_of(role: str, name: str, values: Sequence[float]) -> Metric:
    return Metric(role, name, fmean(values), len(values))


def over_problems(role: str, name: str, scores: Mapping[str, float]) -> Metric:
    return Metric(role, name, fmean(scores.values()), len(scores), scores)


def class_rate(
    role: str, name: str, hits: Sequence[tuple[str, bool]], problems: Collection[str]
) -> Metric:
    """Measure a rate within one class of responses, each given with its problem.

    This is no mean over problems, so each problem's score is its influence on the result (the
    delta method). Intervals then allow for several responses belonging to one problem.
    """
    rate = fmean(hit for _, hit in hits)
    scores = dict.fromkeys(problems, rate)
    for problem, hit in hits:
        scores[problem] += (hit - rate) * len(scores) / len(hits)
    # A rare class that happens to be judged without error shows no variance, yet proves little.
    return Metric(role, name, rate, len(hits), scores, trials=len(hits))


def share_of(role: str, name: str, hits: Sequence[tuple[str, Any]]) -> Metric:
    """Measure a rate over responses, each given with its problem, which may have any number."""
    return class_rate(role, name, hits, dict.fromkeys(problem for problem, _ in hits))


def joined(name: str, value: float, slopes: Sequence[tuple[Metric, float]]) -> Metric:
    """Measure a function of class rates, given its value and its slope in each."""
    parts = [(part.per_problem or {}, part.value, slope) for part, slope in slopes]
    scores = {
        problem: value + sum(slope * (own[problem] - rate) for own, rate, slope in parts)
        for problem in parts[0][0]
    }
    trials = len(slopes) ** 2 / sum(1 / part.n for part, _ in slopes)
    return Metric(slopes[0][0].role, name, value, sum(p.n for p, _ in slopes), scores, trials)


def total_rows(metrics: Sequence[Metric]) -> list[dict[str, Any]]:
    return [
        {"role": m.role, "metric": m.metric, "value": float(m.value), "n": m.n} for m in metrics
    ]


def problem_rows(metrics: Sequence[Metric]) -> list[dict[str, Any]]:
    return [
        {
            "role": m.role,
            "metric": m.metric,
            "trials": float(m.trials),
            "problem_id": problem_id,
            "score": float(score),
        }
        for m in metrics
        for problem_id, score in (m.per_problem or {}).items()
    ]


def pass_at(k: int, samples: int, right: int) -> float:
    """Return the chance that k of the samples, drawn without replacement, include a right one."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def by_kind(
    rows: Sequence[dict[str, Any]],
) -> tuple[dict[str, dict[str, Any]], dict[str, list[dict[str, Any]]]]:
    """Return each problem's greedy response, and its sampled ones."""
    greedy = {row["problem_id"]: row for row in rows if row["kind"] == "greedy"}
    samples = group_by((row for row in rows if row["kind"] == "sample"), itemgetter("problem_id"))
    return greedy, {own[0]["problem_id"]: own for own in samples}


def accuracy_names(samples: int) -> set[str]:
    sampled = ["sampled_accuracy", *(f"pass@{k}" for k in _pass_sizes(samples))]
    return {"accuracy", *sampled * bool(samples)}


def _pass_sizes(samples: int) -> list[int]:
    return sorted({samples, *(2**power for power in range(samples.bit_length()))})


def accuracies(
    role: str, greedy: Mapping[str, bool], sampled: Mapping[str, Sequence[bool]]
) -> Iterator[Metric]:
    """Measure accuracy and pass@k, given whether each problem's responses are right."""
    yield over_problems(role, "accuracy", greedy)
    right = {problem: sum(outcomes) for problem, outcomes in sampled.items()}
    samples = len(next(iter(sampled.values())))
    yield over_problems(role, "sampled_accuracy", {p: c / samples for p, c in right.items()})
    for k in _pass_sizes(samples):
        scores = {problem: pass_at(k, samples, count) for problem, count in right.items()}
        yield over_problems(role, f"pass@{k}", scores)
