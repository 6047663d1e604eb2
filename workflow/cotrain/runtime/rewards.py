"""Load an arm's own rewards, and evaluate them on held-out responses."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean

from cotrain.core.credit import group_by
from cotrain.core.flops import Meter
from cotrain.core.problem import Problem
from cotrain.core.rewards import REWARD, Sample, WeightedReward, score_samples
from cotrain.core.tags import EVALUATOR, GENERATOR
from cotrain.core.user_code import UserCode
from cotrain.evaluation.responses import ANSWERS
from cotrain.evaluation.scores import Metric, over_problems
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.reward_specs import Rewards, RewardSpec, listed
from cotrain.store.parquet import Row

BATCH = 256  # turns for one call of a reward


def open_rewards(
    rewards: Rewards, plan: Plan, meter: Meter | None = None
) -> dict[str, list[WeightedReward]]:
    """Load each role's rewards. `meter` counts the arithmetic of those that are models."""
    meter = meter or Meter()
    return {
        role: [_open(spec, role, plan, isinstance(own, UserCode), meter) for spec in listed(own)]
        for role, own in rewards.items()
    }


def _open(spec: RewardSpec, role: str, plan: Plan, is_alone: bool, meter: Meter) -> WeightedReward:
    if spec.model is None:
        return WeightedReward(spec.name, spec.weight, spec.caller(role), is_alone)
    from cotrain.engines.reward_model import RewardModel  # a function needs no torch

    weights = plan.weights(spec.model)
    model = RewardModel(weights, spec.setting(role), spec.label, spec.conversational, meter)
    return WeightedReward(spec.name, spec.weight, model)


def with_rewards(
    rows: Sequence[Row],
    rewards: Mapping[str, Sequence[WeightedReward]],
    problems: Mapping[str, Problem],
    steps: int,
    shown_columns: Collection[str] | None,
) -> list[Row]:
    """Give each response its `rewards`: as JSON, each role's values by their names in the tables.

    As in training, a role's turns in one rollout add up.
    """
    found: list[dict[str, dict[str, float]]] = [{} for _ in rows]
    for role, own in rewards.items():
        names = [f"{REWARD}/{reward.name}" for reward in own]
        spoken = []
        for totals, row in zip(found, rows, strict=True):
            problem = problems[row["problem_id"]]
            shown = problem if shown_columns is None else problem.without_gold(shown_columns)
            spoken += [(totals, Sample(problem, shown, *said)) for said in _said_by(role, row)]
        for batch in (spoken[start : start + BATCH] for start in range(0, len(spoken), BATCH)):
            scored = score_samples(own, [sample for _, sample in batch], steps)
            for (totals, _), (parts, notes) in zip(batch, scored, strict=True):
                values = {REWARD: sum(parts.values())} if parts else {}
                for name, value in (values | {n: notes[n] for n in names if n in notes}).items():
                    sums = totals.setdefault(role, {})
                    sums[name] = sums.get(name, 0) + value
    return [row | {"rewards": json.dumps(own)} for row, own in zip(rows, found, strict=True)]


def _said_by(role: str, row: Row) -> list[tuple[str, Sequence[int] | None]]:
    if row["kind"] not in ANSWERS:
        return []
    if "spoken" in row:
        return [(turn["text"], turn["token_ids"]) for turn in row["spoken"] if turn["role"] == role]
    text = {GENERATOR: row.get("text"), EVALUATOR: row.get("critique")}.get(role)
    return [] if text is None else [(text, None)]  # as the first release stored responses


def reward_metrics(rows: Sequence[Row]) -> Iterator[Metric]:
    """Average each reward over the problems that it covers, for greedy and sampled responses."""
    values = [
        (role, "sampled_" * (row["kind"] == "sample") + name, row["problem_id"], value)
        for row in rows
        for role, own in json.loads(row.get("rewards") or "{}").items()
        for name, value in own.items()
    ]
    for same in group_by(values, lambda item: item[:2]):
        by_problem = group_by(same, lambda item: item[2])
        scores = {own[0][2]: fmean(item[3] for item in own) for own in by_problem}
        yield over_problems(*same[0][:2], scores)
