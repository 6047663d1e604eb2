"""What a check reports."""

from dataclasses import dataclass
from typing import Literal

GB = 10**9

Level = Literal["ok", "note", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    level: Level
    text: str
    fix: str = ""

    def __str__(self) -> str:
        fix = f"\n{'':11}fix: {self.fix}" if self.fix else ""
        return f"  {self.level:<9}{self.text}{fix}"


def amount(size: float) -> str:
    """Write a number of bytes in decimal units."""
    for unit, scale in (("TB", 10**12), ("GB", GB), ("MB", 10**6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1000:.0f} kB"


def first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0]
