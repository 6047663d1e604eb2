"""From a study's `source` to problems, under the source's own splits."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from cotrain.config.data import HUB_PREFIX, Columns, Passages, Source
from cotrain.core.problem import Problem
from cotrain.data.catalogue import (
    CATALOGUE,
    CONTENTS,
    NEEDS_RETRIEVAL,
    catalogue_name,
    check_kind,
    names_of,
)
from cotrain.data.columns import named_columns, to_problems
from cotrain.data.downloads import fetch
from cotrain.data.files import read_table
from cotrain.data.multiple_choice import CHOICE_HEADER, has_choices, to_multiple_choice
from cotrain.data.programs import PROGRAM_HEADER, has_tests, to_programs
from cotrain.data.questions import has_several_answers, is_search_set, to_questions
from cotrain.data.reading import is_squad, to_reading
from cotrain.data.support import METADATA, SUPPORT
from cotrain.data.table import Table
from cotrain.data.verbatim import to_verbatim
from cotrain.errors import UserError, suggest

NEEDED_FIELDS = {METADATA: SUPPORT}
ALWAYS_SHOWN = ("id", "question", "answer", "solution")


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
) -> dict[str, list[Problem]]:
    """Keyed by those of "train", "validation" and "test" that the source has; a file is "train".

    With `code` they are programs to write, and with `qa` questions with plain text for answers;
    if `qa` is None, the source decides both. Multiple-choice questions are known by their columns.
    Without `need_answers` an answer may be missing; without `check_answers` too, it may be one
    that cannot be graded against.
    With `verbatim`, the answers of a file or hub data set are kept as they are written.
    With `passages`, they are questions on a passage, which is shown whole or in part.
    With `test_only`, a catalogue set that has a test split is spared its other downloads.
    """
    if (source.subset or source.revision) and not source.source.startswith(HUB_PREFIX):
        raise UserError(
            f"{source.source}: `subset` and `revision` are only for {HUB_PREFIX}owner/name sources"
        )
    if name := catalogue_name(source.source):
        if code:
            raise UserError(f"{name} holds no programs; give a file, or remove `data.task: code`")
        if qa is None:
            qa = CATALOGUE[name].kind == "questions"
            passages = "whole" if CATALOGUE[name].kind == "reading" else None
        check_kind(name, "reading" if passages else "questions" if qa else "problems")
        tables = _catalogue_tables(name, downloads, test_only)
    else:
        tables = _tables(source, downloads, qa)
    first = next(iter(tables.values()))
    if passages or _reads_as_passages(first, source.columns, qa):
        return {
            split: to_reading(table, source.columns, passages or "whole", need_answers)
            for split, table in tables.items()
        }
    if not name:
        if verbatim:
            return {
                split: to_verbatim(t, source.columns, need_answers) for split, t in tables.items()
            }
        if code or _reads_as_programs(first, source.columns, qa):
            return {split: to_programs(table, source.columns) for split, table in tables.items()}
        if has_choices(first, source.columns):
            return {
                split: to_multiple_choice(table, source.columns, need_answers=need_answers)
                for split, table in tables.items()
            }
        qa = _reads_as_questions(first, source.columns, qa)
    read = partial(
        to_questions if qa else to_problems,
        need_answers=need_answers,
        check_answers=check_answers,
        drop_unusable=name is not None and CATALOGUE[name].drop_unusable,
    )
    return {split: read(table, source.columns) for split, table in tables.items()}


def problem_row(problem: Problem) -> dict[str, Any]:
    """As `cotrain data` prints it."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(problem).items()
        if value or name in ALWAYS_SHOWN
    }


def _reads_as_passages(table: Table, columns: Columns, qa: bool | None) -> bool:
    if qa or not (columns.passage or is_squad(table, columns)):
        return False
    if qa is not None:
        raise UserError(f"{table.name} holds {CONTENTS['reading']}; set `data.task: reading`")
    return True


def _reads_as_programs(table: Table, columns: Columns, qa: bool | None) -> bool:
    if columns.answer or not has_tests(table):
        return False
    if qa is not None:
        raise UserError(f"{table.name} holds programs to write and tests; set `data.task: code`")
    return True


def _reads_as_questions(table: Table, columns: Columns, qa: bool | None) -> bool:
    if qa is None:
        return is_search_set(table) or has_several_answers(table, columns)
    if not qa and not columns.answer and is_search_set(table):
        raise UserError(
            f"{table.name} {NEEDS_RETRIEVAL}; if they are maths problems, set `columns.answer`"
        )
    return qa


def _tables(source: Source, downloads: Path, qa: bool | None) -> dict[str, Table]:
    if source.source.startswith(HUB_PREFIX):
        from cotrain.data.hub import read_hub  # datasets takes seconds to import

        return read_hub(source, downloads, NEEDED_FIELDS)
    path = Path(source.source).expanduser()
    if not path.suffix and not path.exists():
        names = (names_of("problems") + names_of("reading")) * (not qa)
        names += names_of("questions") * (qa is not False)
        raise UserError(
            f"{source.source}: not a file, a hub data set ({HUB_PREFIX}owner/name) or a "
            f"catalogue name; {suggest(source.source.lower(), names)}"
        )
    expected = (*named_columns(source.columns), *CHOICE_HEADER, *PROGRAM_HEADER)
    return {"train": replace(read_table(path, expected, NEEDED_FIELDS), single_use=True)}


def _catalogue_tables(name: str, downloads: Path, test_only: bool) -> dict[str, Table]:
    entry = CATALOGUE[name]
    paths = {split: fetch(name, split, downloads) for split in entry.parts(test_only)}
    if entry.layout == "eurus":
        from cotrain.data.eurus import read_eurus  # pyarrow is slow to import

        return {split: read_eurus(path) for split, path in paths.items()}
    return {split: read_table(path, fields=NEEDED_FIELDS) for split, path in paths.items()}
