"""A user's file as plain bytes that can be read again, even if it is gzipped or a pipe."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import IO

from cotrain.errors import UserError
from cotrain.text import limits

GZIP = b"\x1f\x8b"


@contextmanager
def open_unpacked(path: Path, name: str) -> Iterator[IO[bytes]]:
    """Open a file that is read whole, and must therefore keep to the limit on size."""
    try:
        with path.open("rb") as file:
            limits.check_size(path.stat().st_size, limits.TABLE_BYTES, name)
            if path.is_file() and not is_gzipped(file):
                yield file
                return
            with tempfile.TemporaryFile() as copy:
                for block in unpacked_blocks(file, name):
                    limits.check_size(copy.tell() + len(block), limits.TABLE_BYTES, name)
                    copy.write(block)
                copy.seek(0)
                yield copy
    except OSError as error:
        raise UserError(f"{name}: cannot read it ({error.strerror})") from None


def is_gzipped(file: BufferedReader) -> bool:
    return file.peek().startswith(GZIP)


def unpacked_blocks(file: BufferedReader, name: str) -> Iterator[bytes]:
    stream = gzip.GzipFile(fileobj=file) if is_gzipped(file) else file
    size = 0
    try:
        for block in iter(partial(stream.read, limits.MIB), b""):
            size += len(block)
            if file.seekable():  # a pipe does not tell how much of it was read
                limits.check_expansion(file.tell(), size, name)
            yield block
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{name}: the gzip file is damaged or incomplete ({error})") from None
