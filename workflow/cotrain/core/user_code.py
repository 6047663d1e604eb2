"""A class or function from a user's Python file."""

import linecache
import sys
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import Field, SerializationInfo, SerializerFunctionWrapHandler, model_serializer

from cotrain.config.base import Section
from cotrain.store.reads import watch

FOR_A_KEY = "key"  # the context in which a spec is dumped to be hashed


class UserCode(Section):
    """It holds the file's text, which is thereby part of every key and frozen with the plan."""

    name: str
    source: str
    file: str = ""  # where it lies, for its imports and tracebacks
    neighbours: dict[str, str] = Field(default_factory=dict)  # digests of the files that it imports

    def load(self) -> Any:
        return getattr(self.module(), self.name)

    def module(self) -> ModuleType:
        return _module(self.source, self.file, tuple(self.neighbours.items()))

    @model_serializer(mode="wrap")
    def _without_place(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        fields = dump(self)
        return {k: v for k, v in fields.items() if k != "file" or info.context != FOR_A_KEY}

    def __str__(self) -> str:
        return self.name


def forget_user_code() -> None:
    """Make each file run again when it is next needed."""
    _module.cache_clear()


@cache
def _module(source: str, place: str, neighbours: tuple[tuple[str, str], ...]) -> ModuleType:
    module = ModuleType(f"your_file_{sha256(source.encode()).hexdigest()[:8]}")
    module.__file__ = file = str(Path(place or f"{module.__name__}.py").absolute())
    # Tracebacks look for the lines here, and dataclasses and pickle for the module.
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    sys.modules[module.__name__] = module
    watch(file, [name for name, _ in neighbours])
    exec(compile(source, file, "exec"), vars(module))
    return module
