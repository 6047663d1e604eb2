"""Find the files and models that a study names."""

import ast
import inspect
import re
import traceback
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import Any, Literal

from cotrain.core.user_code import UserCode
from cotrain.errors import UserError
from cotrain.pipeline.user_files import neighbours_of, without_training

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
    path, name, statements = _parsed(place, kind, roots, key)
    wanted = ast.FunctionDef if kind == "function" else ast.ClassDef
    for node in (node for node in statements if getattr(node, "name", None) == name):
        if isinstance(node, wanted):
            return path, name
        if isinstance(node, ast.AsyncFunctionDef) and kind == "function":
            raise UserError(f"{key}: '{name}' must be a plain function, and not `async`")
    raise UserError(f"{key}: {place.rpartition(':')[0]} defines no {kind} '{name}'")


def find_class(place: str, base: type, roots: Sequence[Path], key: str) -> UserCode:
    """Load a subclass of `base`, so that its file fails before any job."""
    path, name = find_definition(place, "class", roots, key)
    found = _loaded(code := _code(path, name, decode_source(path.read_bytes())), key)
    if not issubclass(found, base):
        raise UserError(f"{key}: {name} must be a subclass of cotrain.api.{base.__name__}")
    if inspect.isabstract(found):
        raise UserError(f"{key}: {name} must define `{min(found.__abstractmethods__)}`")
    return code


def find_callable(place: str, roots: Sequence[Path], key: str) -> UserCode:
    """Load `FILE.py:NAME` or `MODULE:NAME`, which may be anything that can be called."""
    module, _, name = place.rpartition(":")
    if not module.endswith(".py") and all(map(str.isidentifier, [*module.split("."), name])):
        source = f"from {module} import {name}\n"
        code = UserCode(name=name, source=source, neighbours=neighbours_of(source, Path.cwd()))
    else:
        path, name, _ = _parsed(place, "function", roots, key)
        code = _code(path, name, without_training(decode_source(path.read_bytes()), name))
    found = _loaded(code, key)
    if found is None:
        raise UserError(f"{key}: {module} defines no function '{name}'")
    if not callable(found) or inspect.isclass(found):
        raise UserError(f"{key}: '{name}' must be a function or an object that can be called")
    return code


def _parsed(
    place: str, kind: str, roots: Sequence[Path], key: str
) -> tuple[Path, str, list[ast.stmt]]:
    file, _, name = place.rpartition(":")
    if not file:
        raise UserError(f"{key}: write it as FILE.py:{kind.upper()}")
    path = find_file(file, roots, key)
    try:
        return path, name, ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{key}: {file} is not valid Python: {error}") from None


def _code(path: Path, name: str, source: str) -> UserCode:
    # Relative where possible, so that the project's folder can move.
    file = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    neighbours = neighbours_of(source, path.parent)
    return UserCode(name=name, source=source, file=str(file), neighbours=neighbours)


def _loaded(code: UserCode, key: str) -> Any:
    try:
        return getattr(code.module(), code.name, None)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        first = next(frame for frame in frames if frame.name == "<module>")
        place = f"{first.filename}, line {first.lineno}: " if code.file else ""
        raise UserError(f"{key}: {place}{type(error).__name__}: {error}") from None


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
