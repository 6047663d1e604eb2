"""An arm's schedule: its method's, unless the study file has one of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from cotrain.config.policy import Policy
from cotrain.config.training import Train
from cotrain.core.schedule import Schedule
from cotrain.core.tags import EVALUATOR
from cotrain.errors import UserError, blaming
from cotrain.methods.base import Method
from cotrain.pipeline.arm_roles import policy_key


def scheduled(train: Train, method: Method, learners: Sequence[str], at: str) -> Train:
    """Return `train` with its schedule. `learners` are the roles that play and are not frozen."""
    if not learners:
        raise UserError(
            f"{at}: every policy is frozen; to evaluate only, use method sft or rounds: 0"
        )
    for part in sorted(train.model_fields_set & method.schedule().keys()):
        usual = type(method)(method.task, method.samples, method.Options())
        if method.schedule()[part] != usual.schedule()[part]:
            raise UserError(f"{at}: both train.{part} and its options set the schedule; keep one")
    defaults = _among(method.schedule(), learners)
    train = Train.model_validate(defaults | train.model_dump(exclude_unset=True))
    named = {
        "warmup": [role for phase in train.warmup for role in phase.learn],
        "cycle": [role for phase in train.cycle for role in phase.learn],
        "count": [train.count] if train.count else [],
    }
    for part, roles in named.items():
        for role in roles:
            if role not in method.active_roles():
                raise UserError(f"{at}.train.{part}: the arm has no role '{role}'")
            if method.voices()[role].plays == "evaluation":
                raise UserError(f"{at}.train.{part}: '{role}' plays in evaluation alone")
            if role not in learners:
                raise UserError(
                    f"{at}.train.{part}: '{role}' cannot learn, because its policy is frozen"
                )
    if train.count and train.cycle and train.count not in named["cycle"]:
        raise UserError(
            f"{at}.train.count: '{train.count}' never learns in the cycle, so no round would end"
        )
    return train


def check_learning(
    train: Train,
    method: Method,
    learners: Mapping[str, str],
    policies: Mapping[str, Policy],
    rounds: int,
    further_rewards: bool,
    at: str,
) -> None:
    """Refuse a run that ends before a role learns, or goes on once nothing can be learned.

    `learners` gives the policy of each role that plays and is not frozen.
    """
    schedule = Schedule(train, list(learners), seed=0)
    last = schedule.round(rounds)
    steps = last.stop - 1
    with blaming(f"{at}.options."):
        method.check_run(rounds, steps, further_rewards)
    for role in [role for phase in train.cycle for role in phase.learn] or learners:
        # A short trial may end before the evaluator's phase, and the findings then say so.
        if role != EVALUATOR and not schedule.taken({role}, steps):
            raise UserError(
                f"{at}: the run ends after {steps} steps, before the first in which '{role}' "
                "learns; shorten the phases before that one, or train for longer"
            )
    decayed = {}  # for each policy that is to learn in the last round
    for name in dict.fromkeys(learners.values()):
        roles = {role for role, policy in learners.items() if policy == name}
        before, horizon = (
            schedule.taken(roles, last.start - 1),
            policies[name].optimizer.decay_steps,
        )
        idle = min(method.voices()[role].warmup for role in roles)
        if schedule.taken(roles, steps) > before:
            decayed[name] = horizon is not None and before - idle >= horizon
    # One policy may come to rest before the others, unless it is the one whose steps count.
    for name in decayed:
        if decayed[name] and (all(decayed.values()) or name == learners.get(train.count or "")):
            raise UserError(
                f"{policy_key(at, name)}.optimizer.decay_steps: the learning rate is zero before "
                f"round {rounds} begins; raise it, or lower `rounds`"
            )


def _among(schedule: dict[str, Any], learners: Sequence[str]) -> dict[str, Any]:
    """Drop the phases of roles that cannot learn, so that freezing one is a single setting."""
    kept: dict[str, Any] = {
        part: [p for p in schedule.get(part, []) if p["steps"] and set(p["learn"]) <= {*learners}]
        for part in ("warmup", "cycle")
    }
    if len(kept["cycle"]) == 1:  # its length would only split equal jobs
        kept["cycle"] = [kept["cycle"][0] | {"steps": 1}]
    return kept | ({"count": schedule["count"]} if schedule.get("count") in learners else {})
