"""Getting the files of a catalogue entry, and checking that they are the right ones."""

import hashlib
import os
from pathlib import Path

import httpx

from cotrain.data.catalogue import CATALOGUE
from cotrain.errors import UserError
from cotrain.store.atomic import atomic

LOCAL_FOLDER = "COTRAIN_DATA"
TIMEOUT_SECONDS = 30


def fetch(name: str, split: str, downloads: Path) -> Path:
    """The verified file: from `$COTRAIN_DATA`, an earlier download, or else the publisher."""
    entry = CATALOGUE[name]
    file = entry.files[split]
    relative = Path(name, file.name)
    folder = os.environ.get(LOCAL_FOLDER)
    if folder and (local := Path(folder).expanduser() / relative).is_file():
        _verify(local, file.sha256, str(local))
        return local
    cached = downloads / relative
    if cached.is_file() and _sha256(cached) == file.sha256:
        return cached
    address = f"{entry.address}/{file.name}"
    with atomic(cached) as scratch:
        try:
            response = httpx.get(address, follow_redirects=True, timeout=TIMEOUT_SECONDS)
            scratch.write_bytes(response.raise_for_status().content)
        except httpx.HTTPError as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise UserError(
                f"cannot download {address} ({cause}); fetch it elsewhere, save it as "
                f"FOLDER/{relative} and set {LOCAL_FOLDER}=FOLDER"
            ) from None
        _verify(scratch, file.sha256, address)
    return cached


def _verify(path: Path, expected: str, origin: str) -> None:
    if (found := _sha256(path)) != expected:
        raise UserError(
            f"{origin}: the SHA-256 checksum is {found}, but the catalogue expects {expected}; "
            "to use this version anyway, give the path of a copy as the source"
        )


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
