"""From a study's `source` to problems, under the source's own splits."""

from pathlib import Path

from cotrain.config.data import Source
from cotrain.core.problem import Problem
from cotrain.data.catalogue import CATALOGUE, catalogue_name
from cotrain.data.columns import named_columns, to_problems
from cotrain.data.downloads import fetch
from cotrain.data.files import Table, read_table
from cotrain.errors import UserError, suggest

HUB_PREFIX = "hf:"


def read_source(
    source: Source, downloads: Path, *, need_answers: bool = True
) -> dict[str, list[Problem]]:
    """Keyed by those of "train", "validation" and "test" that the source has; a file is "train"."""
    return {
        split: to_problems(table, source.columns, need_answers=need_answers)
        for split, table in _tables(source, downloads).items()
    }


def _tables(source: Source, downloads: Path) -> dict[str, Table]:
    if source.source.startswith(HUB_PREFIX):
        from cotrain.data.hub import read_hub  # datasets takes seconds to import

        return read_hub(source.source.removeprefix(HUB_PREFIX), source, downloads)
    if source.subset or source.revision:
        raise UserError(
            f"{source.source}: `subset` and `revision` are only for {HUB_PREFIX}owner/name sources"
        )
    if name := catalogue_name(source.source):
        return {split: read_table(fetch(name, split, downloads)) for split in CATALOGUE[name].files}
    path = Path(source.source).expanduser()
    if not path.suffix and not path.exists():
        raise UserError(
            f"{source.source}: not a file, a hub data set ({HUB_PREFIX}owner/name) or a "
            f"catalogue name; {suggest(source.source.lower(), CATALOGUE)}"
        )
    return {"train": read_table(path, named_columns(source.columns))}
