"""What a stage is given besides its spec."""

import math
import time
import uuid
from pathlib import Path

from cotrain.core.problem import Problem
from cotrain.data.parquet import read_problems
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.plan import Plan
from cotrain.runtime.resident import ResidentModels
from cotrain.store.atomic import write_json

WORK_PER_SAVE = 10  # a job works at least this many times as long as its last checkpoint took


class Context:
    def __init__(
        self,
        plan: Plan,
        key: str,
        minutes: float | None = None,
        models: ResidentModels | None = None,
    ) -> None:
        self.plan = plan
        self.models = models or ResidentModels(plan)
        self.world = self.models.world
        self.compute = plan.compute
        self.entry = plan.entry(key).attempt
        self.gpus = 0  # that the ranks compute on; the runner sets it for rules that load a model
        # A job that never reaches a checkpoint in its time would never finish.
        self._longest_interval = minutes * 60 / 4 if minutes else math.inf
        self._last_saved = self._last_asked = time.monotonic()
        self._save_seconds = 0.0

    def output(self, name: str) -> Path:
        return self.entry.folder / name

    def problems(self, file: Ref) -> list[Problem]:
        return read_problems(self.plan.path(file))

    def checkpoint_due(self) -> bool:
        """Return whether to save now, by the leader's clock, since all ranks save together.

        All GPUs idle during a save, so a slow one lengthens the interval, unless that is set to 0.
        """
        self._last_asked = time.monotonic()
        unsaved = self._last_asked - self._last_saved
        if interval := self.interval:
            interval = max(
                interval, min(WORK_PER_SAVE * self._save_seconds, self._longest_interval)
            )
        return self.world.broadcast(unsaved >= interval)

    @property
    def interval(self) -> float:
        """Return the seconds of work between two checkpoints that are quick to save."""
        return min(self.compute.checkpoint_seconds, self._longest_interval)

    def checkpoint_saved(self, position: int) -> None:
        if self.world.leads:
            write_json(self.entry.progress, {"position": position, "id": uuid.uuid4().hex})
        self._last_saved = time.monotonic()
        self._save_seconds = self._last_saved - self._last_asked
