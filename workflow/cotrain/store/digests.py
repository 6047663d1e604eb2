"""Content hashes."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cotrain.store.formats import read_memo, write_versioned

LARGE_FILE_BYTES = 8 << 20
_MODEL_SUFFIXES = {".bin", ".jinja", ".json", ".model", ".safetensors", ".tiktoken"}
_VOCABULARIES = {"merges.txt", "vocab.txt"}

_known: dict[Path, str] = {}  # by memo, the digests that this process has computed


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def input_digest(path: Path, memos: Path) -> str:
    """Hash a user's file, or all files below a folder but the hidden ones."""
    if not path.is_dir():
        return _memoised([path], memos, lambda: file_digest(path))
    files = {
        name.as_posix(): file
        for file in sorted(path.rglob("*"))
        for name in [file.relative_to(path)]
        if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts)
    }
    return _memoised(
        list(files.values()),
        memos,
        lambda: digest_of({name: file_digest(file) for name, file in files.items()}),
    )


def model_digest(folder: Path, memos: Path) -> str:
    """Hash what transformers reads of a model: weights, configs, tokenizer and its own code."""
    configs = folder.glob("*config.json")
    has_code = any(b'"auto_map"' in config.read_bytes() for config in configs)
    return _digest_of_files(folder, _MODEL_SUFFIXES | ({".py"} if has_code else set()), memos)


def possible_digests(path: Path, memos: Path) -> Iterator[str]:
    """Yield each digest that a stored plan may know this path by, the cheapest first."""
    if path.is_dir():
        yield model_digest(path, memos)
        # Plans of the first release count all of a model's text files, and none of its code.
        yield _digest_of_files(path, _MODEL_SUFFIXES | {".txt"}, memos)
    yield input_digest(path, memos)


def save_memos(memos: Path) -> None:
    """Write down the large inputs' digests, so that no other process has to compute them."""
    for memo in [memo for memo in _known if memo.parent == memos]:
        write_versioned(memo, "memo", {"value": _known.pop(memo)})


def file_identity(path: Path) -> list[str | int]:
    """Identify a file, also by its change time, which copying tools cannot set back."""
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _digest_of_files(folder: Path, suffixes: set[str], memos: Path) -> str:
    files = (f for f in folder.iterdir() if f.suffix in suffixes or f.name in _VOCABULARIES)
    return digest_of({file.name: input_digest(file, memos) for file in files if file.is_file()})


def _memoised(files: Sequence[Path], memos: Path, compute: Callable[[], str]) -> str:
    if sum(file.stat().st_size for file in files) < LARGE_FILE_BYTES:
        return compute()
    memo = memos / f"{digest_of([part for file in files for part in file_identity(file)])}.json"
    if memo not in _known:
        if stored := read_memo(memo):
            return str(stored["value"])
        _known[memo] = compute()
    return _known[memo]
