"""A class or function from a user's Python file."""

import linecache
import sys
from functools import cache
from hashlib import sha256
from types import ModuleType
from typing import Any

from cotrain.config.base import Section
from cotrain.store.reads import watch


class UserCode(Section):
    """It holds the file's text, which is thereby part of every key and frozen with the plan."""

    name: str
    source: str

    def load(self) -> Any:
        return getattr(_module(self.source), self.name)

    def __str__(self) -> str:
        return self.name


def forget_user_code() -> None:
    """Make each file run again when it is next needed."""
    _module.cache_clear()


@cache
def _module(source: str) -> ModuleType:
    module = ModuleType(f"your_file_{sha256(source.encode()).hexdigest()[:8]}")
    module.__file__ = file = f"{module.__name__}.py"
    # Tracebacks look for the lines here, and dataclasses and pickle for the module.
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    sys.modules[module.__name__] = module
    watch(file)
    exec(compile(source, file, "exec"), vars(module))
    return module
