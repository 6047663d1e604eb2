"""Data sets on the Hugging Face hub."""

from pathlib import Path
from string import ascii_uppercase as LETTERS

import datasets

from cotrain.config.data import HUB_PREFIX, Source
from cotrain.data.parquet import BATCH_ROWS, arrow_rows
from cotrain.data.table import Fields, Table, narrowed, table_of
from cotrain.errors import UserError
from cotrain.store.hub import pinned_commit

CSV_COLUMNS = 10_000  # that stay text; pandas needs a converter for each
VALIDATION = ("dev", "val", "valid", "validation")  # of several, the last is read
SPLITS = {"train": "train", **dict.fromkeys(VALIDATION, "validation"), "test": "test"}


def load_hub(source: Source, downloads: Path) -> datasets.DatasetDict:
    name, cache = source.source.removeprefix(HUB_PREFIX), str(downloads / "hub")
    try:
        is_local = Path(name).is_dir()
        pin = None if is_local else pinned_commit(downloads, name, source.revision, "dataset")
        builder = datasets.load_dataset_builder(name, source.subset, revision=pin, cache_dir=cache)
        # As arguments, these would change the cache's name, which an offline job could not find.
        if is_untyped := builder.name == "csv" and not builder.config.features:
            builder.config.converters = dict.fromkeys(range(CSV_COLUMNS), str)
            builder.config.encoding = source.encoding or builder.config.encoding
            builder.config.na_filter, builder.info.features = False, None
        builder.download_and_prepare(download_mode="reuse_cache_if_exists" if is_untyped else None)
        return builder.as_dataset()
    except Exception as error:  # the library's failures have no common base class
        raise UserError(
            f"{source.source}: cannot load the data set ({error}); check its name, `subset`, "
            "`revision` and HF_TOKEN, or run `cotrain fetch` where there is a network"
        ) from error


def read_hub(source: Source, downloads: Path, fields: Fields) -> dict[str, Table]:
    loaded, name = load_hub(source, downloads), source.source
    splits = {ours: theirs for theirs, ours in SPLITS.items() if theirs in loaded}
    if not splits and len(loaded) != 1:
        raise UserError(f"{name}: none of its splits {list(loaded)} is train, validation or test")
    return {
        ours: _table(loaded[theirs], f"{name} ({theirs})", fields)
        for ours, theirs in (splits or {"train": next(iter(loaded))}).items()
    }


def _table(data: datasets.Dataset, name: str, fields: Fields) -> Table:
    batches = data.with_format("arrow").iter(BATCH_ROWS)
    rows = [narrowed(row, fields) for batch in batches for row in arrow_rows(batch, name)]
    for column, feature in data.features.items():
        names = getattr(feature, "names", [])
        if names and names == list(LETTERS[: len(names)]):  # MMLU stores letters by their number
            for row in rows:
                row[column] = dict(enumerate(names)).get(row[column])
        elif getattr(feature, "dtype", "") == "timestamp[s]":  # what JSON's "2024-01-02" becomes
            for row in rows:
                row[column] = row[column] and str(row[column]).removesuffix(" 00:00:00")
    return table_of(name, rows)
