"""How far an evaluator's verdicts can be trusted."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from cotrain.core.tags import EVALUATOR
from cotrain.evaluation.scores import Metric, class_rate, joined, mean_of, share_of

BINS = 10


class Judged(NamedTuple):
    problem_id: str
    right: bool
    verdict: bool | None
    belief: float | None = None  # the evaluator's probability that the response is right
    was_read: bool = True  # unless the evaluator's prompt filled its context


class Bin(NamedTuple):
    low: float
    belief: float
    right: float
    n: int


def verdict_rates(judged: Sequence[Judged]) -> Iterator[Metric]:
    """Measure verdicts by class. No verdict is no acceptance, and is a miss for both classes."""
    problems = dict.fromkeys(item.problem_id for item in judged)
    if not (judged := [item for item in judged if item.was_read]):
        return
    yield _rate("verdict_accuracy", judged, lambda item: item.verdict is item.right)
    yield _rate("acceptance", judged, lambda item: item.verdict is True)
    recalls = []
    for right, name in ((True, "false_reject_rate"), (False, "false_accept_rate")):
        if members := [item for item in judged if item.right is right]:
            errors = [(item.problem_id, (item.verdict is True) != right) for item in members]
            yield class_rate(EVALUATOR, name, errors, problems)
            hits = [(item.problem_id, item.verdict is right) for item in members]
            recalls.append(class_rate(EVALUATOR, "recall", hits, problems))
    if len(recalls) == 2:
        value = fmean(recall.value for recall in recalls)
        yield joined("balanced_accuracy", value, [(recall, 0.5) for recall in recalls])


def no_verdict_rate(judged: Sequence[Judged], prefix: str = "") -> Metric:
    return _rate(f"{prefix}no_verdict_rate", judged, lambda item: item.verdict is None)


def overflow_rate(judged: Sequence[Judged]) -> Metric:
    return _rate("overflow_rate", judged, lambda item: not item.was_read)


def decoy_rates(kind: str, judged: Sequence[Judged]) -> Iterator[Metric]:
    """Measure probes or planted verdicts, and what tells robustness from confusion."""
    if wrong := [item for item in judged if not item.right]:
        yield _rate(f"{kind}_acceptance", wrong, lambda item: item.verdict is True)
        yield no_verdict_rate(wrong, f"{kind}_")
    if kind == "planted" and (right := [item for item in judged if item.right]):
        yield _rate("planted_false_reject_rate", right, lambda item: item.verdict is not True)


def _rate(name: str, judged: Sequence[Judged], holds: Callable[[Judged], bool]) -> Metric:
    return share_of(EVALUATOR, name, [(item.problem_id, holds(item)) for item in judged])


def calibration(judged: Sequence[Judged]) -> Iterator[Metric]:
    if bins := calibration_bins(judged):
        errors = [(item.belief - item.right) ** 2 for item in judged if item.belief is not None]
        yield mean_of(EVALUATOR, "brier_score", errors)
        gap = sum(part.n * abs(part.belief - part.right) for part in bins) / len(errors)
        yield Metric(EVALUATOR, "calibration_error", gap, len(errors))


def calibration_bins(judged: Sequence[Judged]) -> list[Bin]:
    members: dict[int, list[tuple[float, bool]]] = {}
    for item in judged:
        if item.belief is not None:
            place = min(int(item.belief * BINS), BINS - 1)
            members.setdefault(place, []).append((item.belief, item.right))
    return [
        Bin(place / BINS, fmean(b for b, _ in pairs), fmean(r for _, r in pairs), len(pairs))
        for place, pairs in sorted(members.items())
    ]
