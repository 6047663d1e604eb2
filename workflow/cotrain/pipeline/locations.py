"""Find the files and models that a study names."""

import ast
import inspect
import re
import traceback
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import Literal

from cotrain.core.user_code import UserCode
from cotrain.errors import UserError

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


def find(name: str, roots: Sequence[Path]) -> Path | None:
    candidates = (root / Path(name).expanduser() for root in roots)
    return next((path.absolute() for path in candidates if path.exists()), None)


def find_file(name: str, roots: Sequence[Path], key: str, hint: str = "") -> Path:
    path = find(name, roots)
    if path is None or not path.is_file():
        raise UserError(f"{key}: there is no file {name}{hint}")
    return path


def find_definition(
    place: str, kind: Literal["function", "class"], roots: Sequence[Path], key: str
) -> tuple[Path, str]:
    """Find `FILE.py:NAME` without running the file, whose imports may be slow."""
    file, _, name = place.rpartition(":")
    if not file:
        raise UserError(f"{key}: write it as FILE.py:{kind.upper()}")
    path = find_file(file, roots, key)
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{key}: {file} is not valid Python: {error}") from None
    wanted = ast.FunctionDef if kind == "function" else ast.ClassDef
    if name not in (getattr(node, "name", None) for node in statements if isinstance(node, wanted)):
        raise UserError(f"{key}: {file} defines no {kind} '{name}'")
    return path, name


def find_code(place: str, base: type | None, roots: Sequence[Path], key: str) -> UserCode:
    """Load a subclass of `base`, or else a function, so that its file fails before any job."""
    path, name = find_definition(place, "class" if base else "function", roots, key)
    code = UserCode(name=name, source=decode_source(path.read_bytes()))
    try:
        found = code.load()
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next(frame.lineno for frame in frames if frame.name == "<module>")
        raise UserError(f"{key}: {path}, line {line}: {type(error).__name__}: {error}") from None
    if base and not issubclass(found, base):
        raise UserError(f"{key}: {name} must be a subclass of cotrain.api.{base.__name__}")
    if inspect.isabstract(found):
        raise UserError(f"{key}: {name} must define `{min(found.__abstractmethods__)}`")
    return code


def find_model(name: str, roots: Sequence[Path], key: str) -> Path | None:
    """Return a model's folder, or None for a name that can only be on the hub."""
    if folder := find(name, roots):
        if not any((folder / file).exists() for file in ("config.json", "adapter_config.json")):
            raise UserError(f"{key}: {name} holds neither config.json nor adapter_config.json")
        return folder
    # "checkpoints/best" is a mistyped folder, not a hub name, when "checkpoints" exists.
    if not _HUB_NAME.fullmatch(name) or find(name.split("/")[0], roots):
        raise UserError(f"{key}: there is no folder {name}")
    return None
