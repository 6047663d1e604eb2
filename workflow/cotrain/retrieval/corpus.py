"""A corpus that stays on disk: its file, and where each passage lies in it.

spans.npy       int64 (passages, 2): each passage's first byte, and the byte after its last
corpus.json     the format, and a digest of all contents in order
unpacked.jsonl  the file as UTF-8 JSON Lines, only if it came gzipped or in another form
"""

import codecs
import hashlib
import os
import tarfile
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cotrain.data.unpacking import is_gzipped, unpacked_blocks
from cotrain.errors import UserError
from cotrain.progress import Progress
from cotrain.retrieval.corpus_formats import as_json_lines
from cotrain.retrieval.documents import Document, parse_document
from cotrain.store.atomic import atomic
from cotrain.store.formats import read_versioned, write_versioned
from cotrain.text import limits

_ROWS_AT_ONCE = 4096
_LINES_BETWEEN_UPDATES = 1_000_000


class Corpus:
    def __init__(self, folder: Path, source: Path | None) -> None:
        """Open a corpus. `folder` and `source` are what `prepare_corpus` was given."""
        self.digest: str = read_versioned(folder / "corpus.json", "corpus")["digest"]
        unpacked = folder / "unpacked.jsonl"
        path = unpacked if source is None or unpacked.exists() else source
        # Not memory-mapped: a process dies if its mapped file is cut short.
        self._file = path.open("rb", buffering=0)
        self._version = self._file_version()
        self._spans = np.asarray(np.load(folder / "spans.npy", mmap_mode="r"))

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[Document]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield from self.documents(range(start, min(start + _ROWS_AT_ONCE, len(self))))

    def documents(self, positions: Sequence[int]) -> list[Document]:
        spans = self._spans[np.asarray(positions, dtype=np.int64)].tolist()
        lines = [os.pread(self._file.fileno(), end - start, start) for start, end in spans]
        if self._file_version() != self._version:
            raise UserError(f"{self._file.name} has changed since it was opened; start again")
        return [parse_document(line) for line in lines]

    def contents(self, positions: Sequence[int]) -> list[str]:
        return [document["contents"] for document in self.documents(positions)]

    def close(self) -> None:
        self._file.close()

    def _file_version(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns


def prepare_corpus(source: Path, folder: Path, encoding: str | None = None) -> int:
    """Check every line, and return the number of passages. Blank lines hold none."""
    copy = folder / "unpacked.jsonl"
    file = _unpacked(source, copy)
    if not _is_archive(file):
        file = as_json_lines(file, source, copy, encoding)
    spans, digest = array("q"), hashlib.sha256()
    progress = Progress("byte", file.stat().st_size)
    for number, (start, line) in enumerate(_lines(file, source), 1):
        if len(line) > limits.TEXT_CHARACTERS:
            raise UserError(f"{source}, line {number}: it {limits.TOO_LONG}")
        text = line.removeprefix(codecs.BOM_UTF8)  # joined files have one in each part
        if not text.strip():
            continue
        try:
            contents = parse_document(text)["contents"].encode()
        except ValueError as error:
            raise UserError(f"{source}, line {number}: {error}") from None
        digest.update(len(contents).to_bytes(8) + contents)
        end = start + len(line)
        spans.extend((end - len(text), end))
        if number % _LINES_BETWEEN_UPDATES == 0:
            progress.update(end)
    if not spans:
        raise UserError(f"{source} holds no passages")
    with atomic(folder / "spans.npy") as scratch, scratch.open("wb") as output:
        np.save(output, np.frombuffer(spans, dtype=np.int64).reshape(-1, 2))
    write_versioned(folder / "corpus.json", "corpus", {"digest": digest.hexdigest()})
    return len(spans) // 2


def _unpacked(source: Path, target: Path) -> Path:
    with source.open("rb") as file:
        if not is_gzipped(file):
            return source
        target.unlink(missing_ok=True)  # nothing says that an earlier attempt's is still whole
        with atomic(target) as scratch, scratch.open("wb") as plain:
            plain.writelines(unpacked_blocks(file, str(source)))
    return target


def _lines(file: Path, source: Path) -> Iterator[tuple[int, bytes]]:
    """Yield each line, after the position of its first byte."""
    position, end = _extent(file, source)
    with file.open("rb") as stream:
        stream.seek(position)
        while line := stream.readline(min(end - position, limits.TEXT_CHARACTERS + 1)):
            yield position, line
            position += len(line)


def _is_archive(file: Path) -> bool:
    """Despite its name, the published wiki-18.jsonl is a tar archive around one file."""
    try:
        with tarfile.open(file, "r:"):
            return True
    except tarfile.ReadError:
        return False


def _extent(file: Path, source: Path) -> tuple[int, int]:
    if not _is_archive(file):
        return 0, file.stat().st_size
    try:
        with tarfile.open(file, "r:") as archive:
            members = [member for member in archive if member.isfile()]
    except tarfile.ReadError as error:
        raise UserError(f"{source} is damaged or incomplete: {error}") from None
    if len(members) != 1:
        raise UserError(f"{source} is an archive of {len(members)} files; give the corpus alone")
    return members[0].offset_data, members[0].offset_data + members[0].size
