"""The services that take a run's points."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from cotrain.config.tracking import Wandb
from cotrain.tracking.points import Point


@dataclass(frozen=True)
class Run:
    id: str  # the same in every round and after a restart, but not with other settings or results
    study: str
    arm: str
    seed: int
    settings: dict[str, Any]


class Tracker(Protocol):
    def folder(self, run: Run) -> Path: ...

    def send(self, run: Run, points: Sequence[Point]) -> None: ...

    def close(self) -> None: ...


class TensorBoard:
    def __init__(self, study_folder: Path) -> None:
        self._root = study_folder / "tensorboard"
        self._writers: dict[str, Any] = {}

    def folder(self, run: Run) -> Path:
        return self._root / run.arm / f"seed-{run.seed}-{run.id[:6]}"

    def send(self, run: Run, points: Sequence[Point]) -> None:
        from tensorboard.summary import Writer

        if run.id not in self._writers:
            self._writers[run.id] = Writer(str(self.folder(run)))
        for point in points:
            for name, value in point.values.items():
                self._writers[run.id].add_scalar(name, value, point.step)
        self._writers[run.id].flush()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()


class WeightsAndBiases:
    def __init__(self, study_folder: Path, settings: Wandb) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self._root, self._settings = study_folder, settings
        self._runs: dict[str, Any] = {}

    def folder(self, run: Run) -> Path:
        return self._root / "wandb" / str(self._settings.entity) / self._settings.project / run.id

    def send(self, run: Run, points: Sequence[Point]) -> None:
        if run.id not in self._runs:
            self._runs[run.id] = self._open(run)
        for point in points:
            self._runs[run.id].log({"step": point.step, **point.values})

    def close(self) -> None:
        for opened in self._runs.values():
            opened.finish()

    def _open(self, run: Run) -> Any:
        import wandb

        opened = wandb.init(
            **self._settings.model_dump(),
            id=run.id,
            name=f"{run.arm} seed {run.seed}",
            group=run.study,
            job_type=run.arm,
            config={"arm": run.arm, "seed": run.seed, **run.settings},
            dir=self._root,
            resume="allow",
            reinit="create_new",
            # They would describe the login node, and not the jobs.
            settings=wandb.Settings(
                console="off", quiet=True, x_disable_stats=True, x_disable_meta=True
            ),
        )
        # Its own step may only grow, whereas a round's validation comes after the next has begun.
        opened.define_metric("*", step_metric="step")
        return opened
