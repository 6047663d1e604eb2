"""What the catalogue records about a published data set."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["problems", "reading", "labelled_steps", "questions", "corpus", "index"]


@dataclass(frozen=True)
class File:
    name: str
    sha256: str | None = None  # without one, the file is used unverified
    size: int | None = None  # in bytes


@dataclass(frozen=True)
class JoinedFile:
    """Published in parts, each with a checksum and a size, and checked part by part."""

    name: str
    parts: tuple[File, ...]

    @property
    def sha256(self) -> str:
        return "+".join(str(part.sha256) for part in self.parts)

    @property
    def size(self) -> int:
        return sum(part.size or 0 for part in self.parts)


@dataclass(frozen=True)
class Entry:
    address: str  # of the publisher's folder that holds the files
    credit: str
    files: dict[str, File | JoinedFile]  # by split, or under "corpus" or "index"
    licence: str | None = None  # if it is known
    kind: Kind = "problems"
    folder: str | None = None  # of local copies, if it is not named after the entry
    layout: Literal["table", "eurus"] = "table"

    def parts(self, test_only: bool) -> list[str]:
        return ["test"] if test_only and "test" in self.files else list(self.files)
