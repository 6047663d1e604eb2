"""Checkpoint folders. The leader alone writes them, and each appears whole or not at all."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cotrain.core.team import Team
from cotrain.errors import UserError
from cotrain.store.atomic import atomic, read_json, remove, write_json

FORMAT = 1


@contextmanager
def checkpoint_at(folder: Path, position: Mapping[str, Any], team: Team) -> Iterator[Path | None]:
    """Yields where the leader puts its tensors, and None on the other ranks."""
    if not team.leads:
        yield None
        return
    with atomic(folder) as scratch:
        yield scratch
        write_json(scratch / "position.json", {"format": FORMAT, **position})


@contextmanager
def new_checkpoint(
    work: Path, step: int, position: Mapping[str, Any], team: Team
) -> Iterator[Path | None]:
    """In the middle of a job. It replaces the one before."""
    with checkpoint_at(work / f"checkpoint-{step:09}", position, team) as scratch:
        yield scratch
    if team.leads:
        for older in sorted(work.glob("checkpoint-*"))[:-1]:
            remove(older)
    team.wait()


def latest_checkpoint(work: Path, team: Team) -> Path | None:
    return team.broadcast(max(work.glob("checkpoint-*"), default=None))


def read_position(folder: Path) -> dict[str, Any]:
    position = read_json(folder / "position.json")
    if position.pop("format") > FORMAT:
        raise UserError(f"{folder} was written by a newer cotrain; please upgrade")
    return position
