"""What a round records of each step: its turns, and a summary for each role."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import pyarrow as pa

from cotrain.core.credit import Advantages, group_by, sample_rewards
from cotrain.core.turns import Turn
from cotrain.store.entry import Entry
from cotrain.store.parquet import Row

ROLLOUT_SCHEMA = pa.schema(
    {
        "step": pa.int64(),
        "id": pa.string(),
        "parent": pa.string(),
        "problem_id": pa.string(),
        "role": pa.string(),
        "policy": pa.string(),
        "policy_version": pa.int64(),
        "prompt": pa.string(),
        "text": pa.string(),
        "finish": pa.string(),
        "prompt_ids": pa.list_(pa.int32()),
        "token_ids": pa.list_(pa.int32()),
        "logprobs": pa.list_(pa.float32()),
        "advantages": pa.list_(pa.float32()),
        "reward": pa.float64(),
        "rewards": pa.map_(pa.string(), pa.float64()),
        "step_rewards": pa.map_(pa.int32(), pa.float64()),
        "notes": pa.map_(pa.string(), pa.float64()),
    }
)
STEP_SCHEMA = pa.schema(
    {"step": pa.int64(), "role": pa.string(), "metric": pa.string(), "value": pa.float64()}
)
# What a step's line in the log says of each role, as far as the role has these figures.
LINE_FIGURES = {
    "correct": "accuracy {:.2f}",
    "reward": "reward {:.3g}",
    "logistic_loss": "loss {:.3g}",
    "length": "length {:.0f}",
    "truncated": "truncated {:.0%}",
    "kl": "KL {:.2g}",
}


def logged_files(entry: Entry, name: str) -> list[Path]:
    """Find a round's whole file of `rollouts` or `steps`, or else one for each step so far."""
    whole = entry.folder / f"{name}.parquet"
    return [whole] if whole.exists() else list(entry.work.glob(f"{name}-*.parquet"))


def rollout_rows(
    step: int, turns: Sequence[Turn], advantages: Advantages, versions: Mapping[str, int]
) -> list[Row]:
    return [
        {
            "step": step,
            "id": turn.id,
            "parent": turn.parent.id if turn.parent else None,
            "problem_id": turn.problem_id,
            "role": turn.role,
            "policy": turn.request.policy,
            "policy_version": _version(turn, versions),
            "prompt": turn.request.prompt.whole,
            "text": turn.text,
            "finish": turn.completion.finish,
            "prompt_ids": turn.completion.prompt_ids,
            "token_ids": turn.completion.token_ids,
            "logprobs": turn.completion.logprobs,
            "advantages": advantages.get(turn),
            "reward": turn.reward,
            "rewards": [(name, float(value)) for name, value in turn.rewards.items()],
            "step_rewards": turn.step_rewards,
            "notes": [(name, float(value)) for name, value in turn.notes.items()],
        }
        for turn in turns
    ]


def step_rows(
    step: int, turns: Sequence[Turn], learned: Mapping[str, Mapping[str, float]]
) -> list[Row]:
    """Summarise a step for each role, with what the learners report in `learned`."""
    fresh = (turn for turn in turns if turn.replayed_version is None)
    return [
        {"step": step, "role": group[0].role, "metric": metric, "value": float(value)}
        for group in group_by(fresh, lambda turn: turn.role)
        for metric, value in {**_summary(group), **learned.get(group[0].role, {})}.items()
    ]


def step_line(phase: str, summary: Sequence[Row]) -> str:
    """Say who learned in a step, and how each role did. `summary` comes from `step_rows`."""
    roles = {
        rows[0]["role"]: {row["metric"]: row["value"] for row in rows}
        for rows in group_by(summary, lambda row: row["role"])
    }
    learning = [role for role, values in roles.items() if values.get("learns")]
    parts = [f"{phase}, {' and '.join(learning) or 'no role'} learn{'s' * (len(learning) < 2)}"]
    for role, values in roles.items():
        if "logistic_loss" in values and not values.get("reward"):  # it learns from pairs alone
            values.pop("reward", None)
        figures = (text.format(values[n]) for n, text in LINE_FIGURES.items() if n in values)
        parts.append(f"{role}: {', '.join(figures)}")
    return "; ".join(parts)


def _version(turn: Turn, versions: Mapping[str, int]) -> int:
    if turn.replayed_version is None:
        return versions.get(turn.request.policy, 0)
    return turn.replayed_version


def _summary(turns: Sequence[Turn]) -> dict[str, float]:
    entropies = [value for turn in turns for value in turn.completion.uncertainties]
    notes = [note for turn in turns for note in turn.notes.items() if not math.isnan(note[1])]
    by_name = group_by(notes, lambda note: note[0])
    return {
        **({"reward": fmean(rewards.values())} if (rewards := sample_rewards(turns)) else {}),
        "entropy": fmean(entropies) if entropies else 0,
        "length": fmean(len(t.completion.token_ids) + t.completion.remote_tokens for t in turns),
        "tokens": sum(turn.completion.generated_tokens for turn in turns),
        "truncated": fmean(turn.truncated for turn in turns),
        **{own[0][0]: fmean(value for _, value in own) for own in by_name},
    }
