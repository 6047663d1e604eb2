"""A run's checkpoints: one in the middle of the current round, and one at each round's end."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cotrain.engines.learning.critic import Critic
from cotrain.engines.learning.learner import Learner
from cotrain.errors import UserError
from cotrain.methods.base import RoundMethod
from cotrain.pipeline.specs import RoundSpec
from cotrain.stages.context import Context
from cotrain.store.atomic import link_tree, read_json, remove, write_json
from cotrain.store.checkpoints import (
    checkpoint_at,
    latest_checkpoint,
    new_checkpoint,
    read_position,
)

METHOD_STATE = "method.json"


@dataclass
class Position:
    """Data order, schedule and seeds all follow from the step, so little else needs saving."""

    step: int = 0
    generated_tokens: int = 0


class Checkpoints:
    def __init__(
        self,
        spec: RoundSpec,
        context: Context,
        method: RoundMethod,
        learners: Mapping[str, Learner],
        critics: Mapping[str, Critic],
    ) -> None:
        self._context = context
        self._method = method
        self._learners = learners
        self._critics = critics
        self._earlier: list[Path] = []  # the states of earlier rounds, latest first
        key = spec.continues()
        while key:
            self._earlier.append(context.plan.entry(key).state)
            key = context.plan.jobs[key].continues

    def restore(self) -> Position:
        if unfinished := latest_checkpoint(self._context.entry.work, self._context.team):
            return self._load(unfinished, with_weights=True)
        if not self._earlier:
            return Position()
        return self._load(self._previous(), with_weights=False)

    def carry_over(self) -> None:
        """For a round without steps."""
        if self._context.team.leads:
            link_tree(self._previous(), self._context.entry.state)
        self._prune()

    def save_mid_round(self, position: Position) -> None:
        work, team = self._context.entry.work, self._context.team
        with new_checkpoint(work, position.step, self._described(position), team) as scratch:
            self._save(scratch, with_weights=True)
        self._prune()
        self._context.checkpoint_saved(position.step)

    def save_round_end(self, position: Position) -> None:
        """Without weights, which the round's outputs hold for good."""
        state, team = self._context.entry.state, self._context.team
        with checkpoint_at(state, self._described(position), team) as scratch:
            self._save(scratch, with_weights=False)
        self._prune()

    def _previous(self) -> Path:
        if not self._earlier[0].exists():
            raise UserError(f"{self._earlier[0]} is gone; start the run again to recompute it")
        return self._earlier[0]

    def _described(self, position: Position) -> dict[str, Any]:
        versions = {name: learner.version for name, learner in self._learners.items()}
        return {**asdict(position), "versions": versions}

    def _save(self, scratch: Path | None, with_weights: bool) -> None:
        if scratch and (state := self._method.state()):
            write_json(scratch / METHOD_STATE, state)
        for name, learner in self._learners.items():
            learner.save(scratch and scratch / "policies" / name, with_weights)
        if scratch:
            for role, critic in self._critics.items():
                critic.save(scratch / "critics" / role, with_optimizer=True)

    def _prune(self) -> None:
        if self._context.team.leads:
            for state in self._earlier[self._context.compute.keep_checkpoints - 1 :]:
                remove(state)
        self._context.team.wait()

    def _load(self, folder: Path, with_weights: bool) -> Position:
        saved = read_position(folder)
        versions = saved.pop("versions")
        for name, learner in self._learners.items():
            learner.restore(folder / "policies" / name, versions[name], with_weights)
        for role, critic in self._critics.items():
            critic.restore(folder / "critics" / role)
        if self._method.state():
            self._method.restore(read_json(folder / METHOD_STATE))
        return Position(**saved)
