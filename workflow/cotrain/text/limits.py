"""How large and how deep a user's file may be. Each limit is far above real use."""

from cotrain.errors import UserError

MIB = 2**20
TABLE_BYTES = 8192 * MIB  # of a file that is read whole, once it is unpacked
TABLE_CELLS = 100_000_000
STUDY_BYTES = MIB
STUDY_VALUES = 100_000  # counting an alias each time that it is used
TEXT_CHARACTERS = 32_000_000  # of a cell, or a line of CSV or JSON Lines
DOCUMENT_LINE_BYTES = 768 * MIB  # a whole data set in JSON is often one line
NESTING = 100
EXPANSION = 200  # text packs to about a quarter
EXPANSION_GRACE_BYTES = 64 * MIB  # small files can be all repetition

TOO_LONG = f"is longer than the limit of {TEXT_CHARACTERS:,} characters"
TOO_DEEP = f"it is nested deeper than the limit of {NESTING} levels"


def check_size(size: int, limit: int, name: str) -> None:
    if size > limit:
        raise UserError(f"{name}: it is larger than the limit of {limit // MIB:,} MiB")


def check_expansion(packed: int, unpacked: int, name: str) -> None:
    if unpacked > max(packed * EXPANSION, EXPANSION_GRACE_BYTES):
        raise UserError(f"{name}: it unpacks to more than the limit of {EXPANSION} times its size")


def check_cells(cells: int, name: str) -> None:
    if cells > TABLE_CELLS:
        raise UserError(f"{name}: it has more than the limit of {TABLE_CELLS:,} cells")
