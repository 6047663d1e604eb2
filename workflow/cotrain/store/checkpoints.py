"""Checkpoint folders. The leader alone writes them, and each appears whole or not at all."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cotrain.errors import DamagedError
from cotrain.process_group import ProcessGroup
from cotrain.store.atomic import atomic, remove
from cotrain.store.checksums import verify, write_checksums
from cotrain.store.formats import read_versioned, write_versioned

POSITION = "position.json"
# Given a checkpoint's position, it reads whatever else a job needs to go on from there.
Check = Callable[[dict[str, Any]], None]

log = logging.getLogger(__name__)


@contextmanager
def checkpoint_at(
    folder: Path, position: Mapping[str, Any], world: ProcessGroup
) -> Iterator[Path | None]:
    """Yield where the leader puts its tensors, and None on the other ranks."""
    if not world.leads:
        yield None
        return
    with atomic(folder) as scratch:
        yield scratch
        write_versioned(scratch / POSITION, "checkpoint", position)
        write_checksums(scratch)


@contextmanager
def new_checkpoint(
    work: Path, step: int, position: Mapping[str, Any], world: ProcessGroup
) -> Iterator[Path | None]:
    """Begin a checkpoint in the middle of a job. It replaces the one before."""
    with checkpoint_at(work / f"checkpoint-{step:09}", position, world) as scratch:
        yield scratch
    if world.leads:
        for older in checkpoints_in(work)[1:]:
            remove(older)
    world.wait()


def checkpoints_in(work: Path) -> list[Path]:
    """List the checkpoints in a folder, the latest first."""
    return sorted(work.glob("checkpoint-*"), reverse=True)


def last_good_checkpoint(
    work: Path, world: ProcessGroup, check: Check | None = None
) -> Path | None:
    """Later ones are deleted, so that they neither take up room nor pass for the latest."""
    candidates = checkpoints_in(work) if world.leads else []
    while candidates and (damage := damage_to(candidates[0], check)):
        remove(candidates.pop(0))
        fallback = candidates[0].name if candidates else "this job's start"
        log.warning("%s; going back to %s", damage, fallback)
    return world.broadcast(candidates[0] if candidates else None)


def damage_to(
    folder: Path, check: Check | None = None, quickly: bool = False
) -> DamagedError | None:
    try:
        position = read_position(folder)  # first, so that a newer format is not taken for damage
        verify(folder, quickly)
        if check:
            check(position)
    except FileNotFoundError as error:
        return DamagedError(folder, error)
    except DamagedError as damage:
        return damage
    return None


def read_position(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / POSITION, "checkpoint")
