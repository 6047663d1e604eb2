"""What is stored and measured of dialogues that search."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from cotrain.core.passages import Passage
from cotrain.core.problem import Problem
from cotrain.evaluation.scores import Metric, accuracies, by_kind, mean_of, over_problems, share_of
from cotrain.evaluation.selection import majority
from cotrain.grading.short_answers import f1, is_yes_or_no, words
from cotrain.store.parquet import Row
from cotrain.tasks.answers import metrics as answers
from cotrain.tasks.search.passages import REASONER
from cotrain.tasks.search.tutor import holds_answer, support_recall


def _texts(*names: str) -> pa.DataType:
    return pa.list_(pa.struct(dict.fromkeys(names, pa.string())))


_DIALOGUE = pa.schema(
    {
        "final_answer": pa.string(),
        "answers": _texts("role", "answer"),
        "queries": pa.list_(pa.string()),
        "passages": _texts("id", "title", "text"),
        **dict.fromkeys(("shortened_passages", "empty_searches", "cut_documents"), pa.int64()),
    }
)
SCHEMA = pa.unify_schemas([answers.SCHEMA, _DIALOGUE])
GRADED_SCHEMA = pa.unify_schemas(
    [answers.GRADED_SCHEMA, _DIALOGUE, pa.schema({"f1": pa.float64()})]
)


def measure(graded: Sequence[Row], problems: Mapping[str, Problem]) -> Iterator[Metric]:
    """Measure the whole system, as the reasoner. All but the rates of failure are greedy."""
    greedy, sampled = by_kind(graded)
    right = {name: row["correct"] for name, row in greedy.items()}
    yield from accuracies(
        REASONER, right, {name: [row["correct"] for row in own] for name, own in sampled.items()}
    )
    yield over_problems(REASONER, "em", right)
    yield over_problems(REASONER, "f1", {name: row["f1"] for name, row in greedy.items()})
    if (count := len(graded) // len(greedy) - 1) > 1:
        votes = {name: _vote(own) for name, own in sampled.items()}
        yield over_problems(REASONER, f"majority@{count}", votes)
    yield from _recall(greedy, problems)
    yield from _own_answers(greedy, problems)
    yield mean_of(REASONER, "searches", [len(row["queries"]) for row in greedy.values()])
    yield mean_of(REASONER, "tokens_mean", [row["tokens"] for row in greedy.values()])
    unanswered = [(row["problem_id"], row["final_answer"] is None) for row in graded]
    yield share_of(REASONER, "no_answer_rate", unanswered)
    for name, column in (("truncation_rate", "truncated"), ("overflow_rate", "overflow")):
        yield share_of(REASONER, name, [(row["problem_id"], row[column]) for row in graded])
    for name in ("empty_searches", "cut_documents"):
        yield mean_of(REASONER, name, [row[name] for row in graded])
    if shown := sum(len(row["passages"]) for row in graded):
        shortened = sum(row["shortened_passages"] for row in graded)
        yield Metric(REASONER, "shortened_passage_rate", shortened / shown, shown)


def _vote(samples: Sequence[Row]) -> float:
    def same(one: Row, other: Row) -> bool:
        return words(one["final_answer"]) == words(other["final_answer"])

    votes = [row for row in samples if row["final_answer"] is not None]
    return majority(votes, same, lambda row: row["correct"])


def _recall(greedy: Mapping[str, Row], problems: Mapping[str, Problem]) -> Iterator[Metric]:
    supported, answered = {}, {}
    for name, row in greedy.items():
        problem, passages = problems[name], [Passage(**found) for found in row["passages"]]
        if (share := support_recall(passages, problem)) is not None:
            supported[name] = share
        if not is_yes_or_no(problem.answers):
            answered[name] = float(holds_answer(passages, problem))
    for metric, scores in (("retrieval_recall", supported), ("answer_recall", answered)):
        if scores:
            yield over_problems(REASONER, metric, scores)


def _own_answers(greedy: Mapping[str, Row], problems: Mapping[str, Problem]) -> Iterator[Metric]:
    """Score each role's own answer, which need not be the system's."""
    given = {name: {a["role"]: a["answer"] for a in row["answers"]} for name, row in greedy.items()}
    for role in next(iter(given.values())):
        scores = {name: f1(own[role], problems[name].answers) for name, own in given.items()}
        yield over_problems(role, "own_f1", scores)
