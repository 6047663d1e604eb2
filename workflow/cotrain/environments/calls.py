"""How episodes talk to the pool of environments, which is a batched tool to them."""

from dataclasses import dataclass
from typing import Any, Literal

ENVIRONMENT = "environment"  # the tool from a Call to a Reply


@dataclass(frozen=True)
class Call:
    """A session holds one environment, from its first call until it is released."""

    session: str
    method: Literal["reset", "step", "solve", "distractions", "release"]
    argument: str = ""  # the variation, or the action


@dataclass(frozen=True)
class Reply:
    value: Any = None  # what the method returns
    restarts: int = 0  # of workers that crashed or hung on this call
