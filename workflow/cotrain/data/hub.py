"""Data sets on the Hugging Face hub."""

from pathlib import Path

import datasets

from cotrain.config.data import HUB_PREFIX, Source
from cotrain.data.parquet import from_arrow, narrowed
from cotrain.data.table import Fields, Table
from cotrain.errors import UserError

SPLIT_NAMES = {
    "train": ("train",),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test",),
}


def load_hub(source: Source, downloads: Path) -> datasets.DatasetDict:
    repository = source.source.removeprefix(HUB_PREFIX)
    try:
        return datasets.load_dataset(
            repository, source.subset, revision=source.revision, cache_dir=str(downloads / "hub")
        )
    except Exception as error:  # the library's failures have no common base class
        raise UserError(
            f"{source.source}: cannot load the data set ({error}); check its name, `subset`, "
            "`revision` and the network, and set HF_TOKEN if it is private"
        ) from error


def read_hub(source: Source, downloads: Path, fields: Fields) -> dict[str, Table]:
    loaded = load_hub(source, downloads)
    return {
        split: from_arrow(
            narrowed(loaded[theirs].with_format("arrow")[:], fields), f"{source.source} ({theirs})"
        )
        for split, theirs in _match_splits(list(loaded), source.source).items()
    }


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
