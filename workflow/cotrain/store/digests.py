"""Content hashes."""

import hashlib
import json
from pathlib import Path
from typing import Any

from cotrain.store.formats import memoised

LARGE_FILE_BYTES = 8 << 20
_MODEL_CONFIGS = ("config.json", "adapter_config.json")
_MODEL_SUFFIXES = {".bin", ".jinja", ".json", ".model", ".safetensors", ".tiktoken", ".txt"}


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def input_digest(path: Path, memo: Path) -> str:
    """The digest of a user's file, or of the weights, config and tokenizer in a folder.

    Any other folder may hold thousands of games, so there only names and sizes count.
    """
    if path.is_dir() and not any((path / name).exists() for name in _MODEL_CONFIGS):
        tree = (file for file in path.rglob("[!.]*") if file.is_file())
        return digest_of({file.relative_to(path).as_posix(): file.stat().st_size for file in tree})
    if path.is_dir():
        files = (
            file for file in path.iterdir() if file.suffix in _MODEL_SUFFIXES and file.is_file()
        )
        return digest_of({file.name: input_digest(file, memo) for file in files})
    if path.stat().st_size < LARGE_FILE_BYTES:
        return file_digest(path)
    remembered = memo / f"{digest_of(file_identity(path))}.json"
    return memoised(remembered, lambda: {"value": file_digest(path)})["value"]


def file_identity(path: Path) -> list[str | int]:
    """With the change time, because copying tools can set the modification time back."""
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
