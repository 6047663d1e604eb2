"""What a stage is given besides its spec."""

import time
import uuid
from pathlib import Path

from cotrain.core.problem import Problem
from cotrain.core.team import ALONE, Team
from cotrain.data.parquet import read_problems
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.plan import Plan
from cotrain.store.atomic import write_json


class Context:
    def __init__(
        self, plan: Plan, key: str, minutes: float | None = None, team: Team = ALONE
    ) -> None:
        self.plan = plan
        self.team = team
        self.compute = plan.compute
        self.entry = plan.entry(key)
        self._interval = plan.compute.checkpoint_seconds
        if minutes:  # a job that never reaches a checkpoint in its time would never finish
            self._interval = min(self._interval, minutes * 60 / 4)
        self._last_saved = time.monotonic()

    def output(self, name: str) -> Path:
        return self.entry.folder / name

    def problems(self, file: Ref) -> list[Problem]:
        return read_problems(self.plan.path(file))

    def checkpoint_due(self) -> bool:
        """By the leader's clock, since all ranks save together."""
        return self.team.broadcast(time.monotonic() - self._last_saved >= self._interval)

    def checkpoint_saved(self, position: int) -> None:
        if self.team.leads:
            write_json(self.entry.progress, {"position": position, "id": uuid.uuid4().hex})
        self._last_saved = time.monotonic()
