"""Copy the tables and the report from the store to their fixed places in the study's folder."""

import filecmp
import logging
import shutil
from datetime import UTC, datetime
from pathlib import Path

from cotrain.store.atomic import atomic, remove_leftovers
from cotrain.store.entry import Entry, Record

log = logging.getLogger(__name__)


def publish(entry: Entry, record: Record, public: Path) -> None:
    """Put this result in the place of the one before, and move aside what the user has edited."""
    remove_leftovers(public)
    shelf = public.parent / "edited" / datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%f") / public.name
    for file in [file for file in public.rglob("*") if file.is_file()]:
        name = file.relative_to(public)
        if _is_stored(entry, file, name):
            if str(name) not in record.files:
                file.unlink()
        elif str(name) in record.files:
            (shelf / name).parent.mkdir(parents=True, exist_ok=True)
            file.rename(shelf / name)
            log.warning("%s had been edited, and is now %s", file, shelf / name)
    for output in record.files:
        with atomic(public / output) as scratch:
            shutil.copyfile(entry.folder / output, scratch)
    log.info("wrote %s", public)


def _is_stored(entry: Entry, file: Path, name: Path) -> bool:
    """Return whether some result of this rule holds the same file."""
    store, rule = entry.store, entry.rule
    copies = (f / name for f in [*store.glob(f"{rule}/*"), *store.glob(f"superseded/{rule}/*")])
    return any(copy.is_file() and filecmp.cmp(file, copy, shallow=False) for copy in copies)
