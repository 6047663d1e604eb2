"""Getting the files of a catalogue entry, and checking that they are the right ones."""

import hashlib
import logging
import os
import shutil
from pathlib import Path

from cotrain.data.catalogue import CATALOGUE, LOCAL_FOLDER
from cotrain.data.entries import File, JoinedFile
from cotrain.data.transfer import Destination, download
from cotrain.errors import UserError
from cotrain.store.atomic import sync, write_json
from cotrain.store.digests import LARGE_FILE_BYTES, digest_of, file_identity
from cotrain.store.lock import exclusive

logger = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 20
USE_ANYWAY = "to use this version anyway, give the path of a copy in place of the catalogue's name"


def fetch(name: str, part: str, downloads: Path) -> Path:
    """From `$COTRAIN_DATA`, an earlier download, or else the publisher; verified if possible.

    `part` is a key of the entry's `files`.
    """
    entry = CATALOGUE[name]
    file = entry.files[part]
    relative = Path(entry.folder or name, file.name)
    if file.sha256 is None:
        logger.info("the catalogue has no checksum for %s, so it is used unverified", relative)
    if local := _local_copy(relative, file, downloads):
        return local
    cached = downloads / relative
    with exclusive(cached.with_name(f"{file.name}.lock")):
        if cached.is_file() and (fault := _fault(cached, file, downloads)):
            logger.warning("%s: %s; fetching it again", cached, fault)
            cached.unlink()
        if not cached.is_file():
            _assemble(entry.address, file, relative, downloads)
            _note_verified(cached, file, downloads)
    return cached


def _assemble(address: str, file: File | JoinedFile, relative: Path, downloads: Path) -> None:
    """Parts are appended to one file as they arrive, so that joining them takes no space."""
    cached = downloads / relative
    # Named for its content, so that bytes kept under another catalogue are never continued.
    partial = cached.with_name(f"{file.name}.{digest_of(file.sha256 or address)[:8]}.incomplete")
    parts = _parts(file)
    for start, part in parts:
        destination, origin = Destination(partial, start), f"{address}/{part.name}"
        if (start, part) != parts[-1] and destination.received > (part.size or 0):
            continue  # the next part is begun only once this one has been verified
        if local := _local_copy(relative.with_name(part.name), part, downloads):
            _copy(local, destination)
        else:
            advice = (
                f"fetch it elsewhere, save it as FOLDER/{relative.with_name(part.name)} "
                f"and set {LOCAL_FOLDER}=FOLDER"
            )
            download(origin, part, destination, advice)
        if fault := _checksum_fault(partial, start, part):
            destination.clear()
            raise UserError(
                f"{local or origin}: {fault}; what arrived was deleted, so try again; {USE_ANYWAY}"
            )
        sync(partial)
        destination.version_note.unlink(missing_ok=True)
    partial.replace(cached)


def _parts(file: File | JoinedFile) -> list[tuple[int, File]]:
    """Each with the position at which it starts."""
    parts = file.parts if isinstance(file, JoinedFile) else (file,)
    return [(sum(p.size or 0 for p in parts[:index]), part) for index, part in enumerate(parts)]


def _local_copy(relative: Path, file: File | JoinedFile, downloads: Path) -> Path | None:
    folder = os.environ.get(LOCAL_FOLDER)
    if not folder or not (local := Path(folder).expanduser() / relative).is_file():
        return None
    if fault := _fault(local, file, downloads):
        raise UserError(f"{local}: {fault}; {USE_ANYWAY}")
    return local


def _copy(local: Path, destination: Destination) -> None:
    logger.info("joining %s", local)
    with local.open("rb") as source, destination.path.open("ab") as target:
        source.seek(destination.received)
        shutil.copyfileobj(source, target, BLOCK_BYTES)


def _fault(path: Path, file: File | JoinedFile, downloads: Path) -> str | None:
    """How this differs from the catalogue's file. A large one is hashed only once."""
    if file.size not in (None, size := path.stat().st_size):
        return f"it has {size:,} bytes, but the catalogue expects {file.size:,}"
    if _verified_note(path, file, downloads).exists():
        return None
    for start, part in _parts(file):
        if fault := _checksum_fault(path, start, part):
            return fault if part is file else f"in {part.name}, {fault}"
    _note_verified(path, file, downloads)
    return None


def _checksum_fault(path: Path, start: int, part: File) -> str | None:
    if part.sha256 is None:
        return None
    digest, left = hashlib.sha256(), part.size or path.stat().st_size
    if left >= LARGE_FILE_BYTES:
        logger.info("verifying %s", part.name)
    with path.open("rb") as stream:
        stream.seek(start)
        while block := stream.read(min(left, BLOCK_BYTES)):
            digest.update(block)
            left -= len(block)
    if (found := digest.hexdigest()) != part.sha256:
        return f"the SHA-256 checksum is {found}, but the catalogue expects {part.sha256}"
    return None


def _verified_note(path: Path, file: File | JoinedFile, downloads: Path) -> Path:
    """Like the memo of `input_digest`, which has no checksums of parts."""
    return downloads / "verified" / f"{digest_of([*file_identity(path), file.sha256])}.json"


def _note_verified(path: Path, file: File | JoinedFile, downloads: Path) -> None:
    if file.sha256 and path.stat().st_size >= LARGE_FILE_BYTES:
        write_json(_verified_note(path, file, downloads), str(path))
