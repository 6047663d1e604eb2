"""Whether a folder's files are still as they were written."""

import zlib
from pathlib import Path

from cotrain.errors import DamagedError
from cotrain.store.atomic import read_json, write_json
from cotrain.store.digests import LARGE_FILE_BYTES

FILE = "checksums.json"


def write_checksums(folder: Path) -> None:
    files = {path.relative_to(folder).as_posix(): path for path in _files(folder)}
    sums = {name: [path.stat().st_size, _checksum(path)] for name, path in files.items()}
    write_json(folder / FILE, sums)


def verify(folder: Path, quickly: bool) -> None:
    """Verify a folder. `quickly` goes by the size of large files, without reading them."""
    if not (folder / FILE).exists():
        _verify_by_opening(folder)
        return
    for name, (size, checksum) in read_json(folder / FILE).items():
        path = folder / name
        if not path.is_file():
            raise DamagedError(folder, f"it lacks {name}")
        if (found := path.stat().st_size) != size:
            raise DamagedError(path, f"it has {found} of {size} bytes")
        if not (quickly and size >= LARGE_FILE_BYTES) and _checksum(path) != checksum:
            raise DamagedError(path, "its content has changed")


def _verify_by_opening(folder: Path) -> None:
    """Verify a folder without checksums. Both kinds of file show when they are cut short."""
    from safetensors import SafetensorError, safe_open

    for path in _files(folder):
        if path.suffix == ".json":
            read_json(path)
        elif path.suffix == ".safetensors":
            try:
                safe_open(path, "numpy")
            except SafetensorError as error:
                raise DamagedError(path, error) from None


def _files(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.rglob("*")))


def _checksum(path: Path) -> int:
    """Compute a CRC, since a checkpoint can be huge and only accidents are feared."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
