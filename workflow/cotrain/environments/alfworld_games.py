"""Finds ALFWorld's games in a folder or an archive, which is never unpacked."""

import json
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from lzma import LZMAError
from pathlib import Path, PurePath
from typing import Any

from cotrain.errors import UserError

_GAME_FILE = "game.tw-pddl"
FOLDERS = ("train", "valid_train", "valid_seen", "valid_unseen")
_LAYOUT = f"{{{','.join(FOLDERS)}}}/<task>/<trial>/{_GAME_FILE}"
_CURRENT_GRAMMAR = "move {o} to {r}"  # the older one has "put {o} in/on {r}"
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError, EOFError)


@dataclass(frozen=True)
class Game:
    folder: str
    task: str  # such as pick_and_place_simple-Mug-None-Desk-308
    trial: str
    packed: bytes

    @property
    def name(self) -> str:
        return f"{self.folder}/{self.task}/{self.trial}"

    @property
    def task_type(self) -> str:
        return self.task.partition("-")[0]

    def content(self) -> dict[str, Any]:
        return json.loads(zlib.decompress(self.packed))


def check_games(source: Path) -> None:
    """Check that there are games, and read no further than the first."""
    if not source.exists():
        raise UserError(f"environment.games: {source} does not exist")
    if next(_game_files(source), None) is None:
        raise UserError(f"environment.games: {source} has no games; expected {_LAYOUT}")


@cache  # the instances in a process share them
def read_games(source: Path) -> dict[str, Game]:
    """Return the solvable games, sorted by name."""
    games, by_grammar = {}, {}
    for path, raw in _game_files(source):
        folder, task, trial = path.parts[-4:-1]
        if "movable" in task or "Sliced" in task:  # ALFWorld leaves these out too
            continue
        try:
            content = json.loads(raw)
            is_current = _CURRENT_GRAMMAR in content["grammar"]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"environment.games: {path} is not a game: {error!r}") from error
        if content.get("solvable"):
            game = Game(folder, task, trial, zlib.compress(raw, level=1))
            if game.name in games:
                raise UserError(f"environment.games: {source} has two copies of {game.name}")
            games[game.name], by_grammar[is_current] = game, game.name
    if len(by_grammar) > 1:
        raise UserError(
            f"environment.games: two grammars are mixed; {by_grammar[True]} says 'move X to Y' "
            f"and {by_grammar[False]} says 'put X in/on Y'"
        )
    return dict(sorted(games.items()))


def _game_files(source: Path) -> Iterator[tuple[PurePath, bytes]]:
    try:
        yield from _in_folder(source) if source.is_dir() else _in_archive(source)
    except _DAMAGED as error:
        raise UserError(
            f"environment.games: {source} is not an intact .tar.xz, .tar.gz or .zip archive"
        ) from error


def _in_folder(source: Path) -> Iterator[tuple[PurePath, bytes]]:
    for parent, _, names in os.walk(source, followlinks=True):
        if _GAME_FILE in names and _is_game(path := Path(parent, _GAME_FILE)):
            yield path, path.read_bytes()


def _in_archive(source: Path) -> Iterator[tuple[PurePath, bytes]]:
    if source.suffix == ".zip":
        with zipfile.ZipFile(source) as zipped:
            for name in zipped.namelist():
                if _is_game(path := PurePath(name)):
                    yield path, zipped.read(name)
        return
    with tarfile.open(source) as tar:
        for member in tar:
            if _is_game(path := PurePath(member.name)) and (file := tar.extractfile(member)):
                yield path, file.read()


def _is_game(path: PurePath) -> bool:
    return path.name == _GAME_FILE and len(path.parts) >= 4 and path.parts[-4] in FOLDERS
