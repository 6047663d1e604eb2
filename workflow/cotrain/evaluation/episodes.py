"""How agents in a text environment are examined, and what is measured. Every episode counts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import pyarrow as pa

from cotrain.core.play import Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Role
from cotrain.core.seeds import derive_seed
from cotrain.core.turns import Sampler
from cotrain.evaluation.metrics import accuracies, by_kind
from cotrain.evaluation.scores import Metric, mean_of, over_problems
from cotrain.methods.acting import Attempt, Deed, Levels
from cotrain.store.parquet import Row
from cotrain.tasks.agents import EXECUTOR, AgentTask

_MOVE = {
    "role": pa.string(),
    "said": pa.string(),
    "move": pa.string(),
    "hands_back": pa.bool_(),
    "observation": pa.string(),
    "valid": pa.bool_(),
    "score": pa.float64(),
    "q": pa.float64(),
    "v": pa.float64(),
    "prompt_ids": pa.list_(pa.int32()),  # only where a critic is to read them
    "token_ids": pa.list_(pa.int32()),
}
SCHEMA = pa.schema(
    {
        "problem_id": pa.string(),
        "kind": pa.string(),
        "index": pa.int64(),
        "question": pa.string(),
        "moves": pa.list_(pa.struct(_MOVE)),
        "score": pa.float64(),
        "correct": pa.bool_(),
        "steps": pa.int64(),
        "invalid_actions": pa.int64(),
        "unparsed_turns": pa.int64(),
        "tokens": pa.int64(),
        "overflow": pa.bool_(),
        "restarts": pa.int64(),
    }
)


@dataclass(frozen=True)
class EpisodeExaminer:
    task: AgentTask
    levels: Levels
    max_steps: int
    roles: Mapping[str, Role]
    samplers: Mapping[str, Sampler]
    tools: Mapping[str, Tool]
    temperature: float
    seed: int
    appraised: frozenset[Problem] = frozenset()  # whose first episodes keep their token ids

    def play(self, problems: Sequence[Problem], samples: int) -> list[Row]:
        """For each variation an episode in which every turn is greedy, then `samples` others."""
        kinds = [("greedy", 0), *(("sample", index) for index in range(samples))]
        sittings = {f"{p.id} {kind} {i}": (p, kind, i) for p in problems for kind, i in kinds}
        rows: dict[str, Row] = {}

        async def sit(episode: Episode) -> None:
            problem, kind, index = sittings[episode.problem.id]
            episode = replace(episode, temperature=0) if kind == "greedy" else episode
            await (attempt := Attempt(episode, self.task, self.levels, self.max_steps)).play()
            record = _record(attempt, with_ids=index == 0 and problem in self.appraised)
            rows[episode.problem.id] = record | {
                "problem_id": problem.id,
                "kind": kind,
                "index": index,
            }

        play_all(
            sit,
            [replace(problem, id=name) for name, (problem, *_) in sittings.items()],
            self.roles,
            self.samplers,
            temperature=self.temperature,
            seed=derive_seed(self.seed, "examination"),
            tools=self.tools,
        )
        return [rows[name] for name in sittings]


def _record(attempt: Attempt, with_ids: bool) -> Row:
    session, deeds = attempt.session, attempt.deeds
    return {
        "question": session.goal,
        "moves": [_move(deed, with_ids) for deed in deeds],
        "score": session.latest.score,
        "correct": session.won,
        "steps": attempt.steps,
        "invalid_actions": sum(not deed.outcome.valid for deed in deeds if deed.outcome),
        "unparsed_turns": sum(deed.turn.notes.get("parse_failure", 0) for deed in deeds),
        "tokens": sum(len(deed.turn.completion.token_ids) for deed in deeds),
        "overflow": attempt.overflowed,
        "restarts": session.restarts,
    }


def _move(deed: Deed, with_ids: bool) -> Row:
    turn, move, outcome = deed.turn, deed.move, deed.outcome
    row: Row = {"role": turn.role, "said": turn.text}
    if move:
        row |= {"move": move.text, "hands_back": move.hands_back}
    if outcome:
        row |= {"observation": outcome.observation, "valid": outcome.valid, "score": outcome.score}
    if with_ids:
        row |= {"prompt_ids": turn.completion.prompt_ids, "token_ids": turn.completion.token_ids}
    return row


def measure(rows: Sequence[Row]) -> Iterator[Metric]:
    """Of the whole system, under the executor's name. All but the rates of failure are greedy."""
    greedy, sampled = by_kind(rows)
    won = {name: row["correct"] for name, row in greedy.items()}
    if sampled:
        wins = {name: [row["correct"] for row in own] for name, own in sampled.items()}
        yield from accuracies(EXECUTOR, won, wins)
        scores = {name: fmean(row["score"] for row in own) for name, own in sampled.items()}
        yield over_problems(EXECUTOR, "sampled_score", scores)
    else:
        yield over_problems(EXECUTOR, "accuracy", won)
    yield over_problems(EXECUTOR, "success", won)
    yield over_problems(EXECUTOR, "score", {name: row["score"] for name, row in greedy.items()})
    for name in ("steps", "invalid_actions", "unparsed_turns"):
        yield mean_of(EXECUTOR, name, [row[name] for row in greedy.values()])
    yield mean_of(EXECUTOR, "tokens_mean", [row["tokens"] for row in greedy.values()])
    yield mean_of(EXECUTOR, "overflow_rate", [row["overflow"] for row in rows])
    yield Metric(EXECUTOR, "restarts", sum(row["restarts"] for row in rows), len(rows))
