"""Every stored format has a version. Absent means 1, and a newer one than is known is refused."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cotrain.errors import DamagedError, UserError
from cotrain.store.atomic import read_json, write_json

# Raising one needs a reader for the old version, and a new run in tests/stored.
FORMATS = {
    "entry": 1,
    "plan": 2,
    "checkpoint": 2,
    "method state": 1,
    "critic": 1,
    "problems": 4,
    "rows": 1,
    "tables": 1,
    "corpus": 1,
    "index": 1,
    "hub pin": 1,
    "memo": 1,
    "history": 1,
    "sent points": 1,
    "export": 1,
    "selftest": 1,
}
TABLES_RECORD = "format.json"  # a CSV file has no place for a version

Fields = dict[str, Any]

log = logging.getLogger(__name__)


def check_format(path: Path, kind: str, found: object) -> None:
    if not isinstance(found, int):
        raise DamagedError(path, f"its format is {found!r}")
    if found > FORMATS[kind]:
        raise UserError(
            f"{path} was written by a newer cotrain ({kind} format {found}, "
            f"and this one reads up to {FORMATS[kind]}); please upgrade"
        )


def versioned(kind: str, fields: Mapping[str, Any]) -> Fields:
    return {"format": FORMATS[kind], **fields}


def write_versioned(path: Path, kind: str, fields: Mapping[str, Any]) -> None:
    write_json(path, versioned(kind, fields))


def read_versioned(path: Path, kind: str) -> Fields:
    """Return the fields besides the version."""
    stored = read_json(path)
    fields = stored if isinstance(stored, dict) else {"value": stored}  # as memos once were
    check_format(path, kind, fields.pop("format", 1))
    return fields


def read_memo(path: Path) -> Fields | None:
    try:
        return read_versioned(path, "memo")
    except FileNotFoundError:
        return None
    except DamagedError as damage:
        log.warning("%s; replacing it", damage)
        return None


def memoised(path: Path, compute: Callable[[], Fields]) -> Fields:
    """Remember what is costly to find out, and harmless to find out again."""
    if (stored := read_memo(path)) is not None:
        return stored
    write_versioned(path, "memo", fields := compute())
    return fields
