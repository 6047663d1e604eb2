"""How well a judge orders preference pairs, each of which it sees in both orders."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from cotrain.core.credit import group_by
from cotrain.core.problem import Problem
from cotrain.core.tags import JUDGE
from cotrain.data.pairs import GROUP
from cotrain.evaluation.scores import Metric, class_rate, mean_of, share_of
from cotrain.store.parquet import Row

PAIR = "pair"  # the kind of a stored judgement; its index is the better response's place
COMPARED = (
    "pair_accuracy",
    "order_agreement",
    "first_position_rate",
    "no_verdict_rate",
    "truncation_rate",
)


class Judgement(NamedTuple):
    problem: Problem
    better_place: int  # 0 if the better response was shown first
    prefers_first: bool | None  # None without a verdict

    @classmethod
    def of(cls, row: Row, problems: Mapping[str, Problem]) -> "Judgement":
        prefers_first = None if row["belief"] is None else row["belief"] > 0.5
        return cls(problems[row["problem_id"]], row["index"], prefers_first)

    @property
    def right(self) -> bool:
        return self.prefers_first is (self.better_place == 0)


def graded_pairs(rows: Sequence[Row], problems: Mapping[str, Problem]) -> list[Row]:
    """Return stored judgements with their grades. Each `question` shows the pair as it was seen."""
    graded = []
    for row in rows:
        found = Judgement.of(row, problems)
        assert found.problem.pair
        first, second = found.problem.pair[:: -1 if found.better_place else 1]
        letter = {True: "A", False: "B", None: None}[found.prefers_first]
        status = "right" if found.right else "wrong" if letter else "no_answer"
        shown = f"{found.problem.question}\n\nA: {first}\n\nB: {second}"
        grades = {"answer": "AB"[found.better_place], "final_answer": letter, "status": status}
        graded.append(row | grades | {"question": shown, "correct": found.right})
    return graded


def pair_metrics(rows: Sequence[Row], problems: Mapping[str, Problem]) -> Iterator[Metric]:
    """Measure judgements. One without a verdict is wrong, and agrees with no other."""
    judged = [Judgement.of(row, problems) for row in rows]
    pairs = group_by(judged, lambda item: item.problem.id)
    # Pairs with one prompt are no independent trials, so the first stands for them in intervals.
    alike = group_by(judged, lambda item: (item.problem.messages, item.problem.question))
    prompt_of = {item.problem.id: own[0].problem.id for own in alike for item in own}
    parsed = [item for item in judged if item.prefers_first is not None]
    rates = {
        "pair_accuracy": [(item, item.right) for item in judged],
        "order_agreement": [
            (one, {one.prefers_first, other.prefers_first} == {True, False}) for one, other in pairs
        ],
        "first_position_rate": [(item, bool(item.prefers_first)) for item in parsed],
        "no_verdict_rate": [(item, item.prefers_first is None) for item in judged],
    }
    for name, hits in rates.items():
        if by_prompt := [(prompt_of[item.problem.id], hit) for item, hit in hits]:
            rate = class_rate(JUDGE, name, by_prompt, dict.fromkeys(prompt_of.values()))
            # A rate over all pairs is compared between arms pair by pair, like any accuracy.
            yield rate if name == "first_position_rate" else replace(rate, trials=math.inf)
    longer = [(prompt_of[one.problem.id], _longer_wins(one.problem)) for one, _ in pairs]
    yield share_of(JUDGE, "longer_wins", longer)
    yield mean_of(JUDGE, "tokens_mean", [row["tokens"] for row in rows])
    cut = [(prompt_of[row["problem_id"]], row["truncated"]) for row in rows]
    yield share_of(JUDGE, "truncation_rate", cut)
    if any(item.problem.subset or _group(item) for item in judged):
        yield Metric(JUDGE, "macro_accuracy", _macro_accuracy(judged), len(judged))
    for own in group_by(filter(_group, judged), _group):
        yield Metric(JUDGE, f"macro_accuracy/{_group(own[0])}", _macro_accuracy(own), len(own))


def _longer_wins(problem: Problem) -> float:
    """Return the accuracy of choosing the response with more characters, or either if equal."""
    better, worse = map(len, problem.pair or ())
    return 0.5 if better == worse else float(better > worse)


def _group(item: Judgement) -> str:
    return str(item.problem.columns.get(GROUP) or "")


def _macro_accuracy(judged: Sequence[Judgement]) -> float:
    """Average over the groups within each subset, and then over the subsets."""
    return fmean(
        fmean(fmean(item.right for item in group) for group in group_by(subset, _group))
        for subset in group_by(judged, lambda item: item.problem.subset)
    )
