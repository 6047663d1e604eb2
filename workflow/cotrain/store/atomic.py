"""Writes that leave either the whole result at the final path, or nothing."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cotrain.errors import DamagedError
from cotrain.store.space import naming_full_disk

PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to `path` if the block succeeds."""
    scratch = _scratch(path)
    try:
        with naming_full_disk(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            sync(scratch)
            if scratch.is_dir():
                remove(path)
            scratch.replace(path)
            _fsync(path.parent)
    finally:
        remove(scratch)


def sync(path: Path) -> None:
    """Flush to disk, or a node that loses power can keep a file's name and lose its content."""
    for written in (path, *path.rglob("*")):
        _fsync(written)


def remove(path: Path) -> None:
    """Delete a file or folder, if it is there. A folder is never seen half deleted."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(_scratch(path)))
    else:
        path.unlink(missing_ok=True)


def link_tree(source: Path, target: Path) -> None:
    """Copy a folder whose files never change. It takes no space where hard links work."""

    def link(original: str, copy: str) -> None:
        try:
            os.link(original, copy)
        except OSError:
            shutil.copyfile(original, copy)

    with atomic(target) as scratch:
        shutil.copytree(source, scratch, copy_function=link)


def remove_leftovers(folder: Path) -> None:
    """Remove what killed writers left. The caller must be the folder's only writer."""
    for leftover in list(folder.rglob(f"{PARTIAL}*")):
        remove(leftover)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")


def ensure_json(path: Path, value: Any, indent: int | None = 1) -> None:
    """Write the file, unless it holds this already."""
    with suppress(FileNotFoundError, DamagedError):
        if read_json(path) == value:
            return
    write_json(path, value, indent)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise DamagedError(path, error) from None


def _scratch(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{uuid.uuid4().hex}")


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
