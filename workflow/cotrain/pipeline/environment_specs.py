"""What jobs know of a text environment."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import Field

from cotrain.config.base import Section
from cotrain.config.data import ENVIRONMENTS
from cotrain.config.environment import Trajectories
from cotrain.pipeline.keys import Ref, Spec

Locate = Callable[[Ref], Path]


class EnvironmentSpec(Section):
    name: str  # a built-in one's, or that of a class in `file`
    file: Ref | None = None
    games: Ref | None = None
    options: dict[str, Any] = Field(default_factory=dict)

    def target(self, locate: Locate) -> str:
        if self.file:
            return f"{locate(self.file)}:{self.name}"
        return f"{self._module}:{ENVIRONMENTS[self.name]}"

    def arguments(self, locate: Locate) -> dict[str, Any]:
        return self.options | ({"games": str(locate(self.games))} if self.games else {})

    def check(self, locate: Locate) -> None:
        """Check what shows without starting it. The study's first job starts a user's own."""
        if self.file is None:
            import_module(self._module).check(**self.arguments(locate))

    @property
    def _module(self) -> str:
        return f"cotrain.environments.{self.name}"


class CollectSpec(Spec):
    rule = "collect_trajectories"

    data: Ref
    environment: EnvironmentSpec | None  # unless the files are all
    settings: Trajectories  # without file names
    files: dict[str, Ref] = Field(default_factory=dict)  # by level
    encoding: str | None = None  # of the files

    @property
    def revision(self) -> int:
        """Return 2 for ALFWorld, whose expert searches."""
        return 2 if self.environment and self.environment.name == "alfworld" else 1
