"""What a user's Python file needs to run: its neighbours, and of a training script only a part."""

import ast
import sys
from collections.abc import Iterator
from hashlib import sha256
from itertools import filterfalse
from pathlib import Path

from cotrain.store.reads import is_installed_module

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def neighbours_of(source: str, folder: Path) -> dict[str, str]:
    """Return the digest of each file in `folder` that the source imports, at any depth."""
    found: dict[str, str] = {}
    waiting: list[str | bytes] = [source]
    while waiting:
        names = _imported(waiting.pop()) - sys.stdlib_module_names
        for name in filterfalse(is_installed_module, names):  # which would be imported instead
            for file in filter(
                Path.is_file, [folder / f"{name}.py", *(folder / name).rglob("*.py")]
            ):
                if (place := str(file.relative_to(folder))) not in found:
                    waiting.append(content := file.read_bytes())
                    found[place] = sha256(content).hexdigest()
    return dict(sorted(found.items()))


def _imported(source: str | bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # importing it says so, with the line
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return {name.partition(".")[0] for name in names}


def without_training(source: str, name: str) -> str:
    """Return what `name` needs of a script that trains as it runs. Any other file stays whole.

    The script ends before the statement that makes a trainer. Of what is left, assignments, imports
    and definitions stay only if something uses them. Lines keep their numbers.
    """
    body = ast.parse(source).body
    end = next((place for place, node in enumerate(body) if _makes_a_trainer(node)), None)
    if end is None:
        return source
    left = [*body[:end], *(node for node in body[end:] if isinstance(node, _DEFINITIONS))]
    kept = _needed(left, name)
    numbers = {number for node in kept for number in _lines(node)}
    lines = source.split("\n")
    return "\n".join(line * (n in numbers) for n, line in enumerate(lines, 1)).rstrip() + "\n"


def used_by(source: str, name: str) -> str:
    """Return the definition of `name`, and the rest of the source that it may use."""
    return "\n".join(map(ast.unparse, _needed(ast.parse(source).body, name)))


def _needed(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    kept: list[ast.stmt] = []
    while True:
        used = {name} | {n.id for node in kept for n in ast.walk(node) if isinstance(n, ast.Name)}
        needed = [node for node in statements if not (own := set(_bound(node))) or own & used]
        if needed == kept:
            return kept
        kept = needed


def _makes_a_trainer(statement: ast.stmt) -> bool:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    is_run = not isinstance(statement, _DEFINITIONS)
    return is_run and any(ast.unparse(call.func).endswith("Trainer") for call in calls)


def _bound(statement: ast.stmt) -> Iterator[str]:
    """Yield the names that a statement defines, if it is there for nothing else."""
    match statement:
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            yield name
        case ast.Assign(targets=[ast.Tuple(parts)]) if all(isinstance(p, ast.Name) for p in parts):
            yield from map(ast.unparse, parts)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield from [statement.name] * (not statement.decorator_list)
        case ast.ImportFrom(module="__future__") | ast.ImportFrom(names=[ast.alias("*")]):
            return
        case ast.Import(names) | ast.ImportFrom(names=names):
            yield from ((alias.asname or alias.name).partition(".")[0] for alias in names)


def _lines(statement: ast.stmt) -> range:
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return range(first, (statement.end_lineno or first) + 1)
