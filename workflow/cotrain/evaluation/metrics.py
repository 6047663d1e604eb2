"""Metrics of one snapshot on one split."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean, median, pstdev

from rouge_score.rouge_scorer import RougeScorer

from cotrain.core.problem import Problem
from cotrain.evaluation.examine import Response
from cotrain.evaluation.games import elo, outcome_name, winner
from cotrain.grading import Grade
from cotrain.tasks.formats import EVALUATOR, GENERATOR, parse_verdict, without_tags


@dataclass(frozen=True)
class Graded:
    problem: Problem
    response: Response
    grade: Grade

    @property
    def right(self) -> bool:
        return self.grade.correct

    @property
    def verdict(self) -> bool | None:
        return parse_verdict(self.response.critique or "")


@dataclass(frozen=True)
class Metric:
    role: str
    metric: str
    value: float
    n: int
    per_problem: Mapping[str, float] | None = None  # scores whose mean is `value`, for intervals
    trials: float = math.inf  # the most independent trials that `value` can be worth


def measure(graded: Sequence[Graded]) -> list[Metric]:
    answers = [item for item in graded if item.response.kind != "probe"]
    greedy = [item for item in answers if item.response.kind == "greedy"]
    judged = [item for item in answers if item.response.critique is not None]
    metrics = [*_accuracy(answers), *_failures(answers), *_style(greedy)]
    if judged:
        metrics += [_retry_accuracy(answers), *_verdicts(judged), *_games(judged)]
    if probes := [item.verdict is True for item in graded if item.response.kind == "probe"]:
        metrics.append(_mean(EVALUATOR, "probe_acceptance", probes))
    return metrics


def pass_at(k: int, samples: int, right: int) -> float:
    """The chance that k of the samples, drawn without replacement, include a right one."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def _accuracy(answers: Sequence[Graded]) -> Iterator[Metric]:
    greedy, sampled = _by_problem(answers, "greedy"), _by_problem(answers, "sample")
    yield _over_problems(GENERATOR, "accuracy", {p: one.right for p, (one,) in greedy.items()})
    right = {problem: sum(item.right for item in items) for problem, items in sampled.items()}
    samples = len(next(iter(sampled.values())))
    yield _over_problems(GENERATOR, "sampled_accuracy", {p: c / samples for p, c in right.items()})
    for k in sorted({samples, *(2**power for power in range(samples.bit_length()))}):
        scores = {problem: pass_at(k, samples, count) for problem, count in right.items()}
        yield _over_problems(GENERATOR, f"pass@{k}", scores)


def _failures(answers: Sequence[Graded]) -> Iterator[Metric]:
    statuses = [item.grade.status for item in answers]
    yield _mean(GENERATOR, "no_answer_rate", [status == "no_answer" for status in statuses])
    yield _mean(GENERATOR, "grader_failure_rate", [s in ("timeout", "error") for s in statuses])
    yield _mean(GENERATOR, "truncation_rate", [item.response.truncated for item in answers])


def _style(greedy: Sequence[Graded]) -> Iterator[Metric]:
    texts = [without_tags(item.response.text) for item in greedy]
    words = [len(text.split()) for text in texts]
    summaries: dict[str, Callable[[list[int]], float]] = {
        "mean": fmean,
        "median": median,
        "min": min,
        "max": max,
        "std": pstdev,
    }
    for name, summarise in summaries.items():
        yield Metric(GENERATOR, f"words_{name}", float(summarise(words)), len(words))
    yield _mean(GENERATOR, "tokens_mean", [item.response.tokens for item in greedy])
    scorer = RougeScorer(["rouge1"])
    overlaps = [
        scorer.score(item.problem.solution, text)["rouge1"]
        for item, text in zip(greedy, texts, strict=True)
        if item.problem.solution
    ]
    for name, values in zip(
        ("precision", "recall", "f1"), zip(*overlaps, strict=True), strict=False
    ):
        yield _mean(GENERATOR, f"rouge1_{name}", values)


def _retry_accuracy(answers: Sequence[Graded]) -> Metric:
    """Keep the greedy response if the evaluator accepts it, or else take the first sample."""
    sampled = _by_problem(answers, "sample")
    scores = {
        problem: (first if first.verdict else sampled[problem][0]).right
        for problem, (first,) in _by_problem(answers, "greedy").items()
    }
    return _over_problems(GENERATOR, "retry_accuracy", scores)


def _verdicts(judged: Sequence[Graded]) -> Iterator[Metric]:
    outcomes = [(item.right, item.verdict) for item in judged]
    for cell in product((True, False), (True, False, None)):
        yield Metric(EVALUATOR, outcome_name(*cell), outcomes.count(cell), len(judged))
    yield _mean(EVALUATOR, "verdict_accuracy", [verdict is right for right, verdict in outcomes])
    yield _mean(EVALUATOR, "no_verdict_rate", [verdict is None for _, verdict in outcomes])
    yield _mean(EVALUATOR, "truncation_rate", [item.response.critique_truncated for item in judged])
    yield _mean(EVALUATOR, "tokens_mean", [item.response.critique_tokens for item in judged])
    if len({right for right, _ in outcomes}) == 2:  # undefined without both classes
        yield _balanced_accuracy(judged)


def _balanced_accuracy(judged: Sequence[Graded]) -> Metric:
    """The mean of both classes' recall, in which no verdict is a miss.

    This is no mean over problems, so each problem's score is its influence on the result (the
    delta method). Intervals then allow for several responses belonging to one problem.
    """
    classes = [[item for item in judged if item.right is right] for right in (True, False)]
    recalls = [fmean(item.verdict is item.right for item in members) for members in classes]
    value = fmean(recalls)
    scores = dict.fromkeys((item.problem.id for item in judged), value)
    for members, recall in zip(classes, recalls, strict=True):
        for item in members:
            surprise = (item.verdict is item.right) - recall
            scores[item.problem.id] += surprise * len(scores) / (2 * len(members))
    # A rare class that happens to be judged without error shows no variance, yet proves little.
    trials = 4 / sum(1 / len(members) for members in classes)
    return Metric(EVALUATOR, "balanced_accuracy", value, len(judged), scores, trials)


def _games(judged: Sequence[Graded]) -> Iterator[Metric]:
    winners = [winner(item.right, item.verdict) for item in judged]
    for role, rating in elo(winners).items():
        yield _mean(role, "win_rate", [won == role for won in winners])
        yield Metric(role, "elo", rating, len(winners))


def _by_problem(answers: Sequence[Graded], kind: str) -> dict[str, list[Graded]]:
    groups: dict[str, list[Graded]] = {}
    for item in answers:
        if item.response.kind == kind:
            groups.setdefault(item.problem.id, []).append(item)
    return groups


def _mean(role: str, name: str, values: Sequence[float]) -> Metric:
    return Metric(role, name, fmean(values), len(values))


def _over_problems(role: str, name: str, scores: Mapping[str, float]) -> Metric:
    return Metric(role, name, fmean(scores.values()), len(scores), scores)
