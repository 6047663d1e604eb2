"""How a snapshot of a searching method is examined, and what is measured."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import pyarrow as pa

from cotrain.core.dialogue import Dialogue
from cotrain.core.passages import Passage
from cotrain.core.play import Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Role
from cotrain.core.seeds import derive_seed
from cotrain.core.turns import Sampler
from cotrain.evaluation.metrics import accuracies, by_kind
from cotrain.evaluation.scores import Metric, mean_of, over_problems
from cotrain.evaluation.selection import majority
from cotrain.grading.short_answers import exact_match, f1, is_yes_or_no, words
from cotrain.methods.searching import DialogueMethod, overflowed
from cotrain.store.parquet import Row
from cotrain.tasks.qa import REASONER
from cotrain.tasks.tutor import holds_answer, support_recall


def _texts(*names: str) -> pa.DataType:
    return pa.list_(pa.struct(dict.fromkeys(names, pa.string())))


SCHEMA = pa.schema(
    {
        "problem_id": pa.string(),
        "kind": pa.string(),
        "index": pa.int64(),
        "final_answer": pa.string(),
        "answers": _texts("role", "answer"),
        "turns": _texts("role", "heard", "said", "finish"),
        "queries": pa.list_(pa.string()),
        "passages": _texts("id", "title", "text"),
        "shortened_passages": pa.int64(),
        "empty_searches": pa.int64(),
        "cut_documents": pa.int64(),
        "truncated": pa.bool_(),
        "overflow": pa.bool_(),
        "tokens": pa.int64(),
    }
)
_GRADES = {
    "question": pa.string(),
    "answer": pa.string(),
    "correct": pa.bool_(),
    "f1": pa.float64(),
}
GRADED_SCHEMA = pa.unify_schemas([SCHEMA, pa.schema(_GRADES)])


@dataclass(frozen=True)
class DialogueExaminer:
    method: DialogueMethod
    roles: Mapping[str, Role]
    samplers: Mapping[str, Sampler]
    tools: Mapping[str, Tool]
    temperature: float
    seed: int

    def answer(self, problems: Sequence[Problem], samples: int) -> list[Row]:
        """For each problem a dialogue in which every turn is greedy, then `samples` others."""
        rows: dict[str, Sequence[Row]] = {}

        async def hold(episode: Episode, kind: str, index: int) -> Row:
            await self.method.converse(dialogue := Dialogue(episode))
            answer = await self.method.conclude(dialogue)
            own = [
                {"role": r, "answer": dialogue.answers.get(r)} for r in self.method.answering_roles
            ]
            return _record(dialogue) | {
                "kind": kind,
                "index": index,
                "final_answer": answer,
                "answers": own,
            }

        async def play(episode: Episode) -> None:
            rows[episode.problem.id] = await asyncio.gather(
                hold(replace(episode, temperature=0), "greedy", 0),
                *(hold(episode, "sample", index) for index in range(samples)),
            )

        play_all(
            play,
            problems,
            self.roles,
            self.samplers,
            temperature=self.temperature,
            seed=derive_seed(self.seed, "examination"),
            tools=self.tools,
        )
        return [row for problem in problems for row in rows[problem.id]]


def _record(dialogue: Dialogue) -> Row:
    turns = dialogue.turns
    return {
        "problem_id": dialogue.episode.problem.id,
        "turns": [
            {
                "role": turn.role,
                "heard": turn.request.prompt.whole,
                "said": turn.text,
                "finish": turn.completion.finish,
            }
            for turn in turns
        ],
        "queries": [search.query for search in dialogue.searches],
        "passages": list(map(asdict, dialogue.passages)),
        "shortened_passages": sum(search.shortened for search in dialogue.searches),
        "empty_searches": sum(not search.passages for search in dialogue.searches),
        "cut_documents": sum(bool(turn.notes.get("cut_document")) for turn in turns),
        "truncated": any(turn.completion.finish == "length" for turn in turns),
        "overflow": overflowed(dialogue),
        "tokens": sum(len(turn.completion.token_ids) for turn in turns),
    }


def grade(row: Row, problem: Problem) -> Row:
    answer = row["final_answer"]
    return row | {
        "question": problem.question,
        "answer": problem.answer,
        "correct": exact_match(answer, problem.answers),
        "f1": float(f1(answer, problem.answers)),
    }


def measure(graded: Sequence[Row], problems: Mapping[str, Problem]) -> Iterator[Metric]:
    """Of the whole system, under the reasoner's name. All but the rates of failure are greedy."""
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
    yield mean_of(REASONER, "no_answer_rate", [row["final_answer"] is None for row in graded])
    yield mean_of(REASONER, "truncation_rate", [row["truncated"] for row in graded])
    yield mean_of(REASONER, "overflow_rate", [row["overflow"] for row in graded])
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
    """Each role's, which need not be the system's."""
    given = {name: {a["role"]: a["answer"] for a in row["answers"]} for name, row in greedy.items()}
    for role in next(iter(given.values())):
        scores = {name: f1(own[role], problems[name].answers) for name, own in given.items()}
        yield over_problems(role, "own_f1", scores)
