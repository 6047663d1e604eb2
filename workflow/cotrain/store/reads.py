"""Note which files a user's code opens or imports, since they are inputs of the job that runs it.

Only a run shows them, so they cannot be in the job's key. The job's record lists them instead.
"""

import json
import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from cotrain.store.digests import file_digest

# It names the running job's journal, also to that job's ranks and workers.
JOURNAL_VARIABLE = "COTRAIN_READS"
_NO_INPUTS = ("/dev", "/etc", "/proc", "/sys", "/usr", Path.home() / ".cache")

_user_files: set[str] = set()  # as their frames name them
_user_folders: list[str] = []  # on the import path, the latest first
_noted: set[tuple[Path, bool]] = set()  # each file, and whether it was opened to write


def watch(file: str, neighbours: Collection[str] = ()) -> None:
    """Note what this file's code reads from now on, and let it import the user's modules.

    Its `neighbours` are imported anew, since another folder may have files of their names.
    """
    _install_hook()
    _user_files.add(file)
    names = {Path(path).parts[0].removesuffix(".py") for path in neighbours}
    for name, module in list(sys.modules.items()):
        place = getattr(module, "__dict__", {}).get("__file__")
        if name.partition(".")[0] in names and not (place and _is_installed(Path(place))):
            del sys.modules[name]
    # They come last, or a file such as `random.py` would hide a module.
    sys.path[:] = [folder for folder in sys.path if folder not in _user_folders]
    for folder in map(str, [Path.cwd(), Path(file).parent]):
        if folder not in sys.path:
            _user_folders[:] = dict.fromkeys([folder, *_user_folders])
    sys.path += _user_folders
    invalidate_caches()


@contextmanager
def journal(path: Path) -> Iterator[None]:
    """Append what watched code opens to this file. Its modules are imported anew, to count too."""
    imported = {str(file) for file, _ in _noted if file.suffix == ".py"}
    for name, module in list(sys.modules.items()):
        if imported and getattr(module, "__dict__", {}).get("__file__") in imported:
            del sys.modules[name]
    _noted.clear()
    os.environ[JOURNAL_VARIABLE] = str(path)
    try:
        yield
    finally:
        del os.environ[JOURNAL_VARIABLE]


def note(name: str, digest: str | None) -> None:
    """Add a line to the running job's journal. A digest of None says that the job wrote it."""
    if path := os.environ.get(JOURNAL_VARIABLE):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps([name, digest])}")


def read_journal(path: Path) -> dict[str, str]:
    """Return the digest of each input as it was first read. What the job wrote is no input."""
    first: dict[str, str] = {}
    written = set()
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        try:
            name, digest = json.loads(line)
        except ValueError:  # a kill cut it short, before the file was read
            continue
        if digest is None:
            written.add(name)
        else:
            first.setdefault(name, digest)
    return {name: digest for name, digest in first.items() if name not in written}


@cache
def _install_hook() -> None:
    _installation()
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not _is_users(sys._getframe().f_back):
        return
    path = Path(os.fsdecode(arguments[0])).absolute()
    writes = arguments[2] & os.O_ACCMODE != os.O_RDONLY
    if path.parent.name == "__pycache__":
        if writes or path.suffix != ".pyc":
            return
        path = Path(source_from_cache(str(path)))
    if (path, writes) in _noted or _is_no_input(path) or not (writes or path.is_file()):
        return
    _noted.add((path, writes))
    if path.suffix == ".py":
        _user_files.add(str(path))  # cotrain may call its functions directly
    if JOURNAL_VARIABLE in os.environ:
        # Relative where possible, so that the project's folder can move.
        name = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        note(str(name), None if writes else file_digest(path))


def _is_users(frame: FrameType | None) -> bool:
    """Return whether watched code made this call, and not the hook on its behalf."""
    while frame and frame.f_code is not _on_event.__code__:
        if frame.f_code.co_filename in _user_files:
            return True
        frame = frame.f_back
    return False


def _is_no_input(path: Path) -> bool:
    is_system = any(path.is_relative_to(folder) for folder in _NO_INPUTS)
    is_system = is_system and not path.is_relative_to(Path.cwd())
    return is_system or _is_installed(path)


def is_installed_module(name: str) -> bool:
    found = PathFinder.find_spec(name, list(map(str, _installation())))
    return name == "cotrain" or bool(found and found.origin)


def _is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, _installation()))


@cache
def _installation() -> list[str | Path]:
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    return [sysconfig.get_path("stdlib"), *packages, Path(__file__).parents[1]]
