"""From a study's `source` to problems, under the source's own splits."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from cotrain.config.data import Columns, Source
from cotrain.core.problem import Problem
from cotrain.data.catalogue import CATALOGUE, NEEDS_RETRIEVAL, catalogue_name, check_kind, names_of
from cotrain.data.columns import named_columns, to_problems
from cotrain.data.downloads import fetch
from cotrain.data.files import Table, read_table
from cotrain.data.questions import has_several_answers, is_search_set, to_questions
from cotrain.data.support import METADATA, SUPPORT
from cotrain.errors import UserError, suggest

HUB_PREFIX = "hf:"
NEEDED_FIELDS = {METADATA: SUPPORT}
ALWAYS_SHOWN = ("id", "question", "answer", "solution")


def read_source(
    source: Source,
    downloads: Path,
    *,
    need_answers: bool = True,
    qa: bool | None = False,
    test_only: bool = False,
) -> dict[str, list[Problem]]:
    """Keyed by those of "train", "validation" and "test" that the source has; a file is "train".

    With `qa` they are questions with plain text for answers; if it is None, the source decides.
    With `test_only`, a catalogue set that has a test split is spared its other downloads.
    """
    if (source.subset or source.revision) and not source.source.startswith(HUB_PREFIX):
        raise UserError(
            f"{source.source}: `subset` and `revision` are only for {HUB_PREFIX}owner/name sources"
        )
    if name := catalogue_name(source.source):
        qa = CATALOGUE[name].kind == "questions" if qa is None else qa
        check_kind(name, "questions" if qa else "problems")
        tables = _catalogue_tables(name, downloads, test_only)
    else:
        tables = _tables(source, downloads, qa)
        qa = _reads_as_questions(next(iter(tables.values())), source.columns, qa)
    read = to_questions if qa else to_problems
    drop = name is not None and CATALOGUE[name].drop_unusable
    return {
        split: read(table, source.columns, need_answers=need_answers, drop_unusable=drop)
        for split, table in tables.items()
    }


def problem_row(problem: Problem) -> dict[str, Any]:
    """As `cotrain data` prints it."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(problem).items()
        if value or name in ALWAYS_SHOWN
    }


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

        return read_hub(source.source.removeprefix(HUB_PREFIX), source, downloads, NEEDED_FIELDS)
    path = Path(source.source).expanduser()
    if not path.suffix and not path.exists():
        names = names_of("problems") * (not qa) + names_of("questions") * (qa is not False)
        raise UserError(
            f"{source.source}: not a file, a hub data set ({HUB_PREFIX}owner/name) or a "
            f"catalogue name; {suggest(source.source.lower(), names)}"
        )
    return {"train": read_table(path, named_columns(source.columns), NEEDED_FIELDS)}


def _catalogue_tables(name: str, downloads: Path, test_only: bool) -> dict[str, Table]:
    entry = CATALOGUE[name]
    splits = ["test"] if test_only and "test" in entry.files else list(entry.files)
    paths = {split: fetch(name, split, downloads) for split in splits}
    if entry.layout == "eurus":
        from cotrain.data.eurus import read_eurus  # pyarrow is slow to import

        return {split: read_eurus(path) for split, path in paths.items()}
    return {split: read_table(path, fields=NEEDED_FIELDS) for split, path in paths.items()}
