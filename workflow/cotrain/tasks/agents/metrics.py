"""What is stored and measured of episodes in a text environment. Every episode counts."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import pyarrow as pa

from cotrain.core.credit import group_by
from cotrain.core.tags import EXECUTOR
from cotrain.environments.task_types import type_of
from cotrain.evaluation.scores import Metric, accuracies, by_kind, mean_of, over_problems, share_of
from cotrain.store.parquet import Row
from cotrain.tasks.agents.trajectory import AgentStep, Trajectory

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
        "first_observation": pa.string(),
        "moves": pa.list_(pa.struct(_MOVE)),
        "score": pa.float64(),
        "correct": pa.bool_(),
        "steps": pa.int64(),
        "invalid_actions": pa.int64(),
        "unparsed_turns": pa.int64(),
        "tokens": pa.int64(),
        "overflow": pa.bool_(),
        "restarts": pa.int64(),
        "method_metrics": pa.string(),
    }
)


def record(trajectory: Trajectory, with_ids: bool) -> Row:
    session, steps = trajectory.session, trajectory.steps
    return {
        "question": session.goal,
        "first_observation": session.first_observation,
        "moves": [_move(step, with_ids) for step in steps],
        "score": session.latest.score,
        "correct": session.won,
        "steps": trajectory.length,
        "invalid_actions": sum(not step.outcome.valid for step in steps if step.outcome),
        "unparsed_turns": sum(not (step.move or step.turn.overflowed) for step in steps),
        "restarts": session.restarts,
    }


def _move(step: AgentStep, with_ids: bool) -> Row:
    turn, move, outcome = step.turn, step.move, step.outcome
    row: Row = {"role": turn.role, "said": turn.text}
    if move:
        row |= {"move": move.text, "hands_back": move.hands_back}
    if outcome:
        row |= {"observation": outcome.observation, "valid": outcome.valid, "score": outcome.score}
    if with_ids:
        row |= {"prompt_ids": turn.completion.prompt_ids, "token_ids": turn.completion.token_ids}
    return row


def measure(rows: Sequence[Row]) -> Iterator[Metric]:
    """Measure the whole system, as the executor. All but the rates of failure are greedy."""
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
    if len(types := group_by(greedy.values(), lambda row: type_of(row["problem_id"]))) > 1:
        means = [fmean(row["score"] for row in own) for own in types]
        yield mean_of(EXECUTOR, "score_over_types", means)
    for name in ("steps", "invalid_actions", "unparsed_turns"):
        yield mean_of(EXECUTOR, name, [row[name] for row in greedy.values()])
    yield mean_of(EXECUTOR, "tokens_mean", [row["tokens"] for row in greedy.values()])
    yield share_of(
        EXECUTOR, "overflow_rate", [(row["problem_id"], row["overflow"]) for row in rows]
    )
    yield Metric(EXECUTOR, "restarts", sum(row["restarts"] for row in rows), len(rows))
