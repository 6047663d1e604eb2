"""One message for a full disk, whichever library met it."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cotrain.errors import DiskFullError, UserError, causes

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_PROBE_BYTES = 1 << 16


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """Around what writes to `path`, and inside what clears away its remains."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if reason := _reason_in(error) or _probe(path):
            raise DiskFullError(path, reason) from error
        raise


def _reason_in(error: BaseException) -> str | None:
    """Find the reason in an error's text, since some libraries drop its number."""
    return next((text for cause in causes(error) for text in _NO_ROOM if text in str(cause)), None)


def _probe(path: Path) -> str | None:
    """Ask the disk why a write fell short, since numpy and torch do not say."""
    try:
        with tempfile.TemporaryFile(dir=next(filter(Path.is_dir, path.absolute().parents))) as file:
            file.write(os.urandom(_PROBE_BYTES))  # zeros might take no room
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return _reason_in(error)
    return None
