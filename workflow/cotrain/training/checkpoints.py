"""A run's checkpoints: one in the middle of the current round, and one at each round's end."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from cotrain.config.training import Train
from cotrain.engines.learning.critic import Critic
from cotrain.engines.learning.learner import Learner
from cotrain.errors import UserError
from cotrain.methods.base import Method
from cotrain.runtime.context import Context
from cotrain.store.atomic import link_tree, remove
from cotrain.store.checkpoints import (
    checkpoint_at,
    damage_to,
    last_good_checkpoint,
    new_checkpoint,
    read_position,
)
from cotrain.store.parquet import read_table
from cotrain.training.memory import MethodMemory

PARTS = ("rollouts", "steps")  # each step writes one of each


@dataclass
class Position:
    """Data order, schedule and seeds all follow from the step, so little else needs saving."""

    step: int = 0
    generated_tokens: int = 0
    flops: int | None = 0  # None in a run that began before they were counted

    def has_spent(self, train: Train) -> bool:
        """Return whether one of the arm's budgets is used up."""
        tokens, compute = train.token_budget or math.inf, train.compute_budget or math.inf
        return self.generated_tokens >= tokens or (self.flops or 0) >= compute

    def steps_paid_for(self, train: Train) -> int | None:
        """Estimate after which step a budget ends the arm, at the mean cost of its steps so far."""
        budgets = (self.generated_tokens, train.token_budget), (self.flops, train.compute_budget)
        shares = [spent / budget for spent, budget in budgets if spent and budget]
        return max(math.ceil(self.step / max(shares)), self.step) if shares else None


def step_part(context: Context, name: str, step: int) -> Path:
    return context.entry.work / f"{name}-{step}.parquet"


class Checkpoints:
    def __init__(
        self,
        context: Context,
        method: Method,
        learners: Mapping[str, Learner],
        critics: Mapping[str, Critic],
    ) -> None:
        self._context = context
        self.memory = MethodMemory(method)
        self._learners = learners
        self._critics = critics
        self._earlier: list[Path] = []  # the states of earlier rounds, latest first
        key = context.plan.jobs[context.entry.key].continues
        while key:
            self._earlier.append(context.plan.entry(key).state)
            key = context.plan.jobs[key].continues

    def restore(self, first_step: int) -> Position:
        def read_parts(position: dict[str, Any]) -> None:
            for name, step in product(PARTS, range(first_step, position["step"] + 1)):
                read_table(step_part(self._context, name, step))

        work, world = self._context.entry.work, self._context.world
        if unfinished := last_good_checkpoint(work, world, read_parts):
            return self._load(unfinished, with_weights=True)
        if not self._earlier:
            return Position()
        return self._load(self._previous(), with_weights=False)

    def carry_over(self) -> None:
        """Hand the previous round's state on, for a round without steps."""
        previous = self._previous()
        if self._context.world.leads:
            link_tree(previous, self._context.entry.state)
        self._prune()

    def save_mid_round(self, position: Position) -> None:
        work, world = self._context.entry.work, self._context.world
        with new_checkpoint(work, position.step, self._described(position), world) as scratch:
            self._save(scratch, with_weights=True)
        self._prune()
        self._context.checkpoint_saved(position.step)

    def save_round_end(self, position: Position) -> None:
        """Save the state without weights, which the round's outputs hold for good."""
        state, world = self._context.entry.state, self._context.world
        with checkpoint_at(state, self._described(position), world) as scratch:
            self._save(scratch, with_weights=False)
        self._prune()

    def _previous(self) -> Path:
        state, world = self._earlier[0], self._context.world
        problem = None
        if world.leads and (damage := damage_to(state)):
            problem = str(damage) if state.exists() else f"{state} is gone"
            remove(state)  # so that it counts as pruned, also if a quick look would miss this
        if problem := world.broadcast(problem):
            raise UserError(f"{problem}; start the run again to recompute it")
        return state

    def _described(self, position: Position) -> dict[str, Any]:
        versions = {name: learner.version for name, learner in self._learners.items()}
        updates = {name: learner.updates for name, learner in self._learners.items()}
        return {**asdict(position), "versions": versions, "updates": updates}

    def _save(self, scratch: Path | None, with_weights: bool) -> None:
        if scratch:
            self.memory.save(scratch)
        for name, learner in self._learners.items():
            learner.save(scratch and scratch / "policies" / name, with_weights)
        if scratch:
            for role, critic in self._critics.items():
                critic.save(scratch / "critics" / role, with_optimizer=True)

    def _prune(self) -> None:
        if self._context.world.leads:
            for state in self._earlier[self._context.compute.keep_checkpoints - 1 :]:
                remove(state)
        self._context.world.wait()

    def _load(self, folder: Path, with_weights: bool) -> Position:
        saved = read_position(folder)
        versions, updates = saved.pop("versions"), saved.pop("updates", {})
        for name, learner in self._learners.items():
            learner.restore(
                folder / "policies" / name, versions[name], with_weights, updates.get(name)
            )
        for role, critic in self._critics.items():
            critic.restore(folder / "critics" / role)
        self.memory.restore(folder)
        return Position(saved["step"], saved["generated_tokens"], saved.get("flops"))
