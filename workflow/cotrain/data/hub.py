"""Data sets on the Hugging Face hub."""

from pathlib import Path
from string import ascii_uppercase as LETTERS

import datasets

from cotrain.config.data import HUB_PREFIX, Source
from cotrain.data.parquet import BATCH_ROWS, arrow_rows
from cotrain.data.table import Fields, Table, narrowed, table_of
from cotrain.errors import UserError

CSV_COLUMNS = 10_000  # that stay text; pandas needs a converter for each
SPLIT_NAMES = {
    "train": ("train",),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test",),
}


def load_hub(source: Source, downloads: Path) -> datasets.DatasetDict:
    repository, cache = source.source.removeprefix(HUB_PREFIX), str(downloads / "hub")
    try:
        builder = datasets.load_dataset_builder(
            repository, source.subset, revision=source.revision, cache_dir=cache
        )
        # As arguments, these would change the cache's name, which an offline job could not find.
        if is_untyped := builder.name == "csv" and not builder.config.features:
            builder.config.converters = dict.fromkeys(range(CSV_COLUMNS), str)
            builder.config.encoding = source.encoding or builder.config.encoding
            builder.info.features = None
        builder.download_and_prepare(download_mode="reuse_cache_if_exists" if is_untyped else None)
        return builder.as_dataset()
    except Exception as error:  # the library's failures have no common base class
        raise UserError(
            f"{source.source}: cannot load the data set ({error}); check its name, `subset`, "
            "`revision` and the network, and set HF_TOKEN if it is private"
        ) from error


def read_hub(source: Source, downloads: Path, fields: Fields) -> dict[str, Table]:
    loaded = load_hub(source, downloads)
    return {
        split: _table(loaded[theirs], f"{source.source} ({theirs})", fields)
        for split, theirs in _match_splits(list(loaded), source.source).items()
    }


def _table(data: datasets.Dataset, name: str, fields: Fields) -> Table:
    batches = data.with_format("arrow").iter(BATCH_ROWS)
    rows = [narrowed(row, fields) for batch in batches for row in arrow_rows(batch, name)]
    for column, feature in data.features.items():
        # MMLU stores the letter of an answer as its number among the column's class names.
        names = getattr(feature, "names", None)
        for row in rows if names and names == list(LETTERS[: len(names)]) else ():
            row[column] = dict(enumerate(names)).get(row[column])
    return table_of(name, rows)


def _match_splits(available: list[str], name: str) -> dict[str, str]:
    matched = {}
    for split, spellings in SPLIT_NAMES.items():
        if found := [spelling for spelling in spellings if spelling in available]:
            matched[split] = found[0]
    if not matched and len(available) != 1:
        raise UserError(
            f"{name}: none of its splits ({', '.join(available)}) is train, validation or test"
        )
    return matched or {"train": available[0]}
