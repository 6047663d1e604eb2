"""A run's checkpoints: one in the middle of the current round, and one at each round's end."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from cotrain.engines.learner import Learner
from cotrain.errors import UserError
from cotrain.pipeline.specs import RoundSpec
from cotrain.stages.context import Context
from cotrain.store.atomic import atomic, read_json, remove, write_json

FORMAT = 1


@dataclass
class Position:
    """Data order, schedule and seeds all follow from the step, so little else needs saving."""

    step: int = 0
    generated_tokens: int = 0


class Checkpoints:
    def __init__(self, spec: RoundSpec, context: Context, learners: Mapping[str, Learner]) -> None:
        self._context = context
        self._learners = learners
        self._earlier: list[Path] = []  # the states of earlier rounds, latest first
        key = spec.continues()
        while key:
            self._earlier.append(context.plan.entry(key).state)
            key = context.plan.jobs[key].continues

    def restore(self) -> Position:
        if unfinished := self._mid_round():
            return self._load(unfinished[-1], with_weights=True)
        if not self._earlier:
            return Position()
        if not self._earlier[0].exists():
            raise UserError(f"{self._earlier[0]} is gone; start the run again to recompute it")
        return self._load(self._earlier[0], with_weights=False)

    def save_mid_round(self, position: Position) -> None:
        folder = self._context.entry.work / f"checkpoint-{position.step:09}"
        self._save(folder, position, with_weights=True)
        self._context.checkpoint_saved(position.step)
        for older in self._mid_round()[:-1]:
            remove(older)

    def save_round_end(self, position: Position) -> None:
        """Without weights, which the round's outputs hold for good."""
        self._save(self._context.entry.state, position, with_weights=False)

    def _mid_round(self) -> list[Path]:
        return sorted(self._context.entry.work.glob("checkpoint-*"))

    def _save(self, folder: Path, position: Position, with_weights: bool) -> None:
        with atomic(folder) as scratch:
            for name, learner in self._learners.items():
                learner.save(scratch / "policies" / name, with_weights)
            write_json(scratch / "position.json", {"format": FORMAT, **asdict(position)})
        for state in self._earlier[self._context.compute.keep_checkpoints - 1 :]:
            remove(state)

    def _load(self, folder: Path, with_weights: bool) -> Position:
        saved = read_json(folder / "position.json")
        if saved.pop("format") > FORMAT:
            raise UserError(f"{folder} was written by a newer cotrain; please upgrade")
        for name, learner in self._learners.items():
            learner.restore(folder / "policies" / name, with_weights)
        return Position(**saved)
