"""Read a study's `source` into problems, under the source's own splits."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from cotrain.config.data import HUB_PREFIX, Passages, Source
from cotrain.core.problem import Problem
from cotrain.data import catalogue
from cotrain.data.catalogue import Kind
from cotrain.data.columns import named_columns, to_problems
from cotrain.data.downloads import fetch
from cotrain.data.files import read_table
from cotrain.data.multiple_choice import CHOICE_HEADER, has_choices, to_multiple_choice
from cotrain.data.programs import PROGRAM_HEADER, has_tests, to_programs
from cotrain.data.questions import has_several_answers, is_search_set, to_questions
from cotrain.data.reading import is_squad, to_reading
from cotrain.data.support import METADATA, SUPPORT
from cotrain.data.table import MAY_SKIP, MAY_SKIP_IF_UNCLEAN, Table
from cotrain.data.verbatim import to_verbatim
from cotrain.errors import UserError, suggest

NEEDED_FIELDS = {METADATA: SUPPORT}
ALWAYS_SHOWN = ("id", "question", "answer", "solution")
NEEDS_READING = f"holds {catalogue.CONTENTS['reading']}; set `data.task: reading`"
NEEDS_CODE = "holds programs to write and tests; set `data.task: code`"
NEEDS_SEARCH = f"{catalogue.NEEDS_RETRIEVAL}; if they are maths problems, set `columns.answer`"


def read_source(
    source: Source,
    downloads: Path,
    *,
    need_answers: bool = True,
    check_answers: bool = True,
    qa: bool | None = False,
    code: bool = False,
    verbatim: bool = False,
    passages: Passages | None = None,
    test_only: bool = False,
    skipped: list[str] | None = None,
) -> dict[str, list[Problem]]:
    """Return those of the splits train, validation and test that the source has. A file is train.

    The problems are programs with `code`, questions with plain text for answers with `qa`, and
    questions on a passage with `passages`. If `qa` is None, the source's columns decide.
    With `verbatim`, the answers of a file or hub data set are kept as they are written.
    """
    name = catalogue.catalogue_name(source.source)
    if name and code:
        raise UserError(f"{name} holds no programs; give a file, or remove `data.task: code`")
    own: Kind = "reading" if passages else "questions" if qa else "problems"
    kinds: list[Kind] = ["problems", "reading", "questions"] if qa is None else [own]
    columns = source.columns
    expected = (*named_columns(columns), *CHOICE_HEADER, *PROGRAM_HEADER)
    tables = source_tables(source, downloads, kinds, expected, skipped, test_only)
    first = next(iter(tables.values()))

    def holds(found: object, advice: str) -> bool:
        if found and qa is not None:
            raise UserError(f"{first.name} {advice}")
        return bool(found)

    read: Callable[..., list[Problem]]
    if passages or (not qa and holds(columns.passage or is_squad(first, columns), NEEDS_READING)):
        read = partial(to_reading, passages=passages or "whole")
    elif verbatim and not name:
        read = to_verbatim
    elif code or holds(not columns.answer and has_tests(first), NEEDS_CODE):
        return {split: to_programs(table, columns) for split, table in tables.items()}
    elif has_choices(first, columns):
        read = to_multiple_choice
    else:
        if qa is None:
            qa = is_search_set(first) or has_several_answers(first, columns)
        elif not qa:
            holds(not columns.answer and is_search_set(first), NEEDS_SEARCH)
        read = partial(to_questions if qa else to_problems, check_answers=check_answers)
    return {split: read(t, columns, need_answers=need_answers) for split, t in tables.items()}


def source_tables(
    source: Source,
    downloads: Path,
    kinds: Sequence[Kind],
    expected: Sequence[str],
    skipped: list[str] | None = None,
    test_only: bool = False,
) -> dict[str, Table]:
    """Return a table for each split, which adds the faults of the rows it skips to `skipped`.

    With `test_only`, a catalogue set that has a test split is spared its other downloads.
    """
    path, may_skip = Path(source.source).expanduser(), MAY_SKIP
    if name := catalogue.catalogue_name(source.source):
        entry = catalogue.CATALOGUE[name]
        read: Callable[[Path], Table] = partial(read_table, fields=NEEDED_FIELDS)
        catalogue.check_kind(name, entry.kind if entry.kind in kinds else kinds[0])
        if entry.layout == "eurus":
            from cotrain.data.eurus import read_eurus as read  # pyarrow is slow to import
        tables = {split: read(fetch(name, split, downloads)) for split in entry.parts(test_only)}
        if entry.layout == "eurus" or entry.kind == "questions":
            may_skip = MAY_SKIP_IF_UNCLEAN
    elif source.source.startswith(HUB_PREFIX):
        from cotrain.data.hub import read_hub  # datasets takes seconds to import

        tables = read_hub(source, downloads, NEEDED_FIELDS)
    elif path.suffix or path.exists():
        tables = {"train": read_table(path, expected, NEEDED_FIELDS, source.encoding)}
    else:
        names = [name for kind in kinds for name in catalogue.names_of(kind)]
        raise UserError(
            f"{source.source}: not a file, a hub data set ({HUB_PREFIX}owner/name) or a "
            f"catalogue name; {suggest(source.source.lower(), names)}"
        )
    skipped = [] if skipped is None else skipped
    return {
        split: replace(table, single_use=True, may_skip=may_skip, skipped=skipped)
        for split, table in tables.items()
    }


def problem_row(problem: Problem) -> dict[str, Any]:
    """Return a problem as `cotrain data` prints it."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(problem).items()
        if value or name in ALWAYS_SHOWN
    }
