"""Metrics of one snapshot on one split."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean, median, pstdev
from typing import TYPE_CHECKING

import pyarrow as pa
from rouge_score.tokenize import tokenize

from cotrain.core.credit import group_by
from cotrain.core.grade import Grade
from cotrain.core.problem import Problem
from cotrain.core.tags import EVALUATOR, GENERATOR, parse_verdict, without_tags
from cotrain.evaluation.audit import (
    Judged,
    calibration,
    decoy_rates,
    no_verdict_rate,
    overflow_rate,
    verdict_rates,
)
from cotrain.evaluation.games import elo, outcome_name, winner
from cotrain.evaluation.habits import refuses, repetition
from cotrain.evaluation.responses import ANSWERS, Response, overflowed
from cotrain.evaluation.scores import (
    Metric,
    accuracies,
    mean_of,
    over_problems,
    per_response,
    share_of,
)
from cotrain.evaluation.selection import best, majority
from cotrain.store.parquet import Row

if TYPE_CHECKING:
    from cotrain.tasks.text_task import TextTask

SCHEMA = pa.schema(
    {
        "problem_id": pa.string(),
        "kind": pa.string(),
        "index": pa.int64(),
        "text": pa.string(),
        "truncated": pa.bool_(),
        "tokens": pa.int64(),
        "critique": pa.string(),
        "critique_truncated": pa.bool_(),
        "critique_tokens": pa.int64(),
        "belief": pa.float64(),
        "overflow": pa.bool_(),
        "turns": pa.list_(
            pa.struct(dict.fromkeys(("role", "heard", "said", "finish"), pa.string()))
        ),
        "method_metrics": pa.string(),
    }
)
_GRADES = dict.fromkeys(("question", "answer", "final_answer", "status"), pa.string())
_VERDICTS = dict.fromkeys(("correct", "verdict"), pa.bool_())
GRADED_SCHEMA = pa.unify_schemas([SCHEMA, pa.schema(_GRADES | _VERDICTS)])

# Those of `describe` that have a score for each problem.
DESCRIBED = (
    "no_answer_rate",
    "grader_failure_rate",
    "truncation_rate",
    "refusal_rate",
    "repetition_rate",
    "words_mean",
    "tokens_mean",
)


@dataclass(frozen=True)
class Graded:
    problem: Problem
    response: Response
    grade: Grade

    @classmethod
    def of(cls, row: Row, problems: Mapping[str, Problem]) -> "Graded":
        grade = Grade(row["status"], row["final_answer"])
        return cls(problems[row["problem_id"]], Response.of(row), grade)

    @property
    def right(self) -> bool:
        return self.grade.correct

    @property
    def verdict(self) -> bool | None:
        return parse_verdict(self.response.critique or "")

    @property
    def judged(self) -> Judged:
        belief, was_read = self.response.belief, self.response.was_read
        return Judged(self.problem.id, self.right, self.verdict, belief, was_read)


def measure(graded: Sequence[Graded], task: "TextTask") -> list[Metric]:
    answers = [item for item in graded if item.response.kind in ANSWERS]
    known = [item for item in answers if item.problem.has_gold]
    metrics = (
        [*_accuracy(known), *_task_scores(known, task), *_selection(known, task)] if known else []
    )
    metrics += [_agreement(answers, task)] if len(known) < len(answers) else []
    return metrics + describe(answers) + measure_verdicts(graded, GENERATOR)


def describe(graded: Sequence[Graded]) -> list[Metric]:
    """Measure what needs no gold: how often responses fail, and how long they are."""
    answers = [item for item in graded if item.response.kind in ANSWERS]
    greedy = [item for item in answers if item.response.kind == "greedy"]
    return [*_failures(answers), *_style(greedy)]


def measure_verdicts(graded: Sequence[Graded], solver: str) -> list[Metric]:
    """Measure the evaluator, and what the role `solver` gains or loses by its verdicts."""
    graded, metrics = [item for item in graded if item.problem.has_gold], []
    outcomes = [item.judged for item in judged_answers(graded)]
    read = [item for item in graded if item.response.was_read]
    if judged := judged_answers(read):
        metrics += [_retry_accuracy(graded, solver), *_verdicts(judged), *_games(judged, solver)]
    metrics += [*verdict_rates(outcomes), *calibration(outcomes)]
    if outcomes:
        metrics.append(overflow_rate(outcomes))
    for kind in ("probe", "planted"):
        metrics += decoy_rates(kind, [item.judged for item in read if item.response.kind == kind])
    return metrics


def judged_answers(graded: Sequence[Graded]) -> list[Graded]:
    answers = (item for item in graded if item.response.kind in ANSWERS)
    return [
        item for item in answers if item.response.critique is not None and item.problem.has_gold
    ]


def _accuracy(answers: Sequence[Graded]) -> Iterator[Metric]:
    greedy = {problem: one.right for problem, (one,) in _by_problem(answers, "greedy").items()}
    sampled = {p: [one.right for one in own] for p, own in _by_problem(answers, "sample").items()}
    return accuracies(GENERATOR, greedy, sampled)


def _task_scores(answers: Sequence[Graded], task: "TextTask") -> Iterator[Metric]:
    for kind, prefix in (("greedy", ""), ("sample", "sampled_")):
        by_name: dict[str, dict[str, float]] = {}
        for problem, own in _by_problem(answers, kind).items():
            scores = [task.answer_scores(item.problem, item.grade.answer) for item in own]
            for name in scores[0]:
                by_name.setdefault(name, {})[problem] = fmean(score[name] for score in scores)
        yield from (over_problems(GENERATOR, prefix + n, own) for n, own in by_name.items())


def _agreement(answers: Sequence[Graded], task: "TextTask") -> Metric:
    """Measure the share of a problem's responses that give its most common answer."""
    scores = {}
    for own in group_by(answers, lambda item: item.problem.id):
        problem, responses = own[0].problem, [item.response.completion for item in own]
        scores[problem.id] = max(
            map(len, task.answer_clusters(problem, responses)), default=0
        ) / len(own)
    return over_problems(GENERATOR, "agreement", scores)


def _selection(answers: Sequence[Graded], task: "TextTask") -> Iterator[Metric]:
    def same(one: Graded, other: Graded) -> bool:
        if task.has_one_right_answer and (one.right or other.right):
            return one.right and other.right
        spelt_alike = one.grade.answer == other.grade.answer
        return spelt_alike or task.means(one.problem, one.response.completion, other.grade.answer)

    def vote(items: Sequence[Graded]) -> float:
        votes = [item for item in items if item.grade.answer is not None]
        return majority(votes, same, lambda item: item.right)

    sampled = _by_problem(answers, "sample")
    first = next(iter(sampled.values()))
    judged = len(judged_answers(first))
    for n in sorted({len(first), judged} - {0, 1}) if "answers" in task.offers else ():
        votes = {problem: vote(items[:n]) for problem, items in sampled.items()}
        yield over_problems(GENERATOR, f"majority@{n}", votes)
    if judged > 1 and any(item.response.was_read for item in answers):
        picks = {
            problem: best([(item.response.belief or 0, item.right) for item in items[:judged]])
            for problem, items in sampled.items()
        }
        yield over_problems(GENERATOR, f"best_of@{judged}", picks)


def _failures(answers: Sequence[Graded]) -> Iterator[Metric]:
    faults: dict[str, Callable[[Graded], bool]] = {
        "no_answer_rate": lambda item: item.grade.status == "no_answer",
        "grader_failure_rate": lambda item: item.grade.status == "timeout",
        "truncation_rate": lambda item: item.response.truncated,
    }
    for name, has in faults.items():
        yield per_response(GENERATOR, name, [(item.problem.id, has(item)) for item in answers])
    responses = (item.response for item in answers)
    full = [(r.problem_id, r.overflow or overflowed(r.truncated, r.tokens)) for r in responses]
    yield share_of(GENERATOR, "overflow_rate", full)


def _style(greedy: Sequence[Graded]) -> Iterator[Metric]:
    texts = [without_tags(item.response.text) for item in greedy]
    words = [len(text.split()) for text in texts]
    summaries: dict[str, Callable[[list[int]], float]] = {
        "median": median,
        "min": min,
        "max": max,
        "std": pstdev,
    }
    problems = [item.problem.id for item in greedy]
    yield per_response(GENERATOR, "words_mean", list(zip(problems, words, strict=True)))
    for name, summarise in summaries.items():
        yield Metric(GENERATOR, f"words_{name}", float(summarise(words)), len(words))
    for name, habit in (("refusal_rate", refuses), ("repetition_rate", repetition)):
        yield per_response(GENERATOR, name, list(zip(problems, map(habit, texts), strict=True)))
    tokens = [(item.problem.id, item.response.tokens) for item in greedy]
    yield per_response(GENERATOR, "tokens_mean", tokens)
    overlaps = [
        rouge1(item.problem.solution, text)
        for item, text in zip(greedy, texts, strict=True)
        if item.problem.solution
    ]
    for name, values in zip(
        ("precision", "recall", "f1"), zip(*overlaps, strict=True), strict=False
    ):
        yield mean_of(GENERATOR, f"rouge1_{name}", values)


def rouge1(target: str, text: str) -> tuple[float, float, float]:
    """Return ROUGE-1's precision, recall and F1. The library's scorer takes a second to import."""
    wanted, said = (Counter(tokenize(words, None)) for words in (target, text))
    precision, recall = ((wanted & said).total() / max(c.total(), 1) for c in (said, wanted))
    return precision, recall, 2 * precision * recall / (precision + recall or 1)


def _retry_accuracy(answers: Sequence[Graded], role: str) -> Metric:
    """Keep the greedy response if the evaluator accepts it, or else take the first sample."""
    sampled = _by_problem(answers, "sample")
    scores = {
        problem: (first if first.verdict else sampled[problem][0]).right
        for problem, (first,) in _by_problem(answers, "greedy").items()
    }
    return over_problems(role, "retry_accuracy", scores)


def _verdicts(judged: Sequence[Graded]) -> Iterator[Metric]:
    outcomes = [(item.right, item.verdict) for item in judged]
    for cell in product((True, False), (True, False, None)):
        yield Metric(EVALUATOR, outcome_name(*cell), outcomes.count(cell), len(judged))
    yield no_verdict_rate([item.judged for item in judged])
    cut = [(item.problem.id, item.response.critique_truncated) for item in judged]
    yield share_of(EVALUATOR, "truncation_rate", cut)
    yield mean_of(EVALUATOR, "tokens_mean", [item.response.critique_tokens for item in judged])


def _games(judged: Sequence[Graded], solver: str) -> Iterator[Metric]:
    winners = [winner(item.right, item.verdict) for item in judged]
    for role, rating in elo(winners).items():
        name = solver if role == GENERATOR else role
        wins = [(item.problem.id, won == role) for item, won in zip(judged, winners, strict=True)]
        yield share_of(name, "win_rate", wins)
        yield Metric(name, "elo", rating, len(winners))


def _by_problem(answers: Sequence[Graded], kind: str) -> dict[str, list[Graded]]:
    groups: dict[str, list[Graded]] = {}
    for item in answers:
        if item.response.kind == kind:
            groups.setdefault(item.problem.id, []).append(item)
    return groups
