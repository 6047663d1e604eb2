"""Find the runs in which a role's weights were meant to learn, and never did."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from cotrain.core.tags import EVALUATOR
from cotrain.evaluation.tables import Comparison

NEVER_LEARNED = "never learned"


class Run(NamedTuple):
    arm: str
    seed: int
    policies: Mapping[str, str]  # by role, for those whose policy is to learn
    examined: Sequence[str]  # the roles that play in evaluation


def never_learned(runs: Sequence[Run], training: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    """Yield a row of the warnings for a run's evaluator, and one for its other roles together.

    Weights that another role's turns have taught count as having learned.
    """
    steps = training.groupby(["arm", "seed"]).step.nunique()
    taught = _taught_roles(training)
    for arm, seed, policies, examined in runs:
        moved = {policy for role, policy in policies.items() if (arm, seed, role) in taught}
        for judges in (False, True):
            roles = [
                role for role in examined if role in policies and (role == EVALUATOR) is judges
            ]
            if roles and moved.isdisjoint(policies[role] for role in roles):
                count = steps.get((arm, seed), 0)
                detail = f"none of the run's {count} steps gave it an advantage to learn from"
                yield arm, seed, roles[0], NEVER_LEARNED, detail


def unlearned(alarms: pd.DataFrame, seeds: int) -> list[tuple[str, str]]:
    """List each arm and role that learned in no seed. A single failed seed is part of a result."""
    counts = alarms[alarms.warning == NEVER_LEARNED].groupby(["arm", "role"], sort=False).size()
    return list(counts.index[counts == seeds])


def without(
    comparisons: Iterable[Comparison], roles: Sequence[tuple[str, str]]
) -> list[Comparison]:
    """Drop the comparisons that would pass off these untrained roles as their method's result."""
    idle = {(arm, role == EVALUATOR) for arm, role in roles}
    return [
        own
        for own in comparisons
        if idle.isdisjoint((arm, own.role == EVALUATOR) for arm in (own.arm, own.baseline))
    ]


def _taught_roles(training: pd.DataFrame) -> set[tuple[str, int, str]]:
    """Find the roles that had an advantage and a gradient. Rounding alone makes a gradient."""
    step = ["arm", "seed", "role", "step"]
    moving = training[(training.metric == "grad_norm") & (training.value > 0)]
    idle = training[(training.metric == "with_advantage") & (training.value == 0)]
    taught = {*moving[step].itertuples(index=False)} - {*idle[step].itertuples(index=False)}
    return {(arm, seed, role) for arm, seed, role, _ in taught}
