"""Read the tables that a study has published."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from cotrain.data.spreadsheet import as_written
from cotrain.store.formats import TABLES_RECORD, read_versioned

# Tells notebooks where to put `figures` and `latex`. One that runs alone uses the working folder.
REPORT_VARIABLE = "COTRAIN_REPORT"
_NAMES = ("arm", "baseline", "dataset", "key", "sweep", "setting", "level", "rewards")


def read(study_dir: str | Path, name: str) -> pd.DataFrame:
    """Read one of a study's tables. Names stay text, also `1` and `NA`."""
    path = Path(study_dir, "tables", f"{name}.csv")
    with suppress(FileNotFoundError):
        read_versioned(path.with_name(TABLES_RECORD), "tables")
    table = pd.read_csv(
        path, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""]
    )
    texts = [name for name in table if pd.api.types.infer_dtype(table[name]) == "string"]
    return table.assign(**{c: table[c].map(as_written, na_action="ignore") for c in texts})
