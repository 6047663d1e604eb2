"""What the built-in notebooks share: reading a study's tables, and showing text safely."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from cotrain.data.spreadsheet import as_written
from cotrain.evaluation.parts import is_task_type
from cotrain.store.formats import TABLES_RECORD, read_versioned
from cotrain.store.parquet import read_table

_NAMES = ("arm", "baseline", "dataset", "key", "sweep", "setting", "level")


def read(study_dir: str, name: str) -> pd.DataFrame:
    """Read one of a study's tables. Names stay text, also `1` and `NA`."""
    path = Path(study_dir, "tables", f"{name}.csv")
    with suppress(FileNotFoundError):
        read_versioned(path.with_name(TABLES_RECORD), "tables")
    table = pd.read_csv(
        path, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""]
    )
    texts = [name for name in table if pd.api.types.infer_dtype(table[name]) == "string"]
    return table.assign(**{c: table[c].map(as_written, na_action="ignore") for c in texts})


def show_html(markup: str) -> None:
    """Show escaped markup. The classes keep Jupyter from typesetting `$...$`."""
    display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'))


def transcripts(study_dir: str) -> pd.DataFrame:
    return read_table(Path(study_dir, "tables", "transcripts.parquet")).to_pandas()


def say(tag: str, text: str) -> None:
    show_html(f"<{tag}>{escape(text)}</{tag}>")


def show(table: pd.DataFrame, caption: str) -> None:
    style = table.style.format(na_rep="", escape="html").format_index(escape="html")
    style = style.format_index(escape="html", axis=1).hide(names=True, axis=1)
    show_html(style.set_caption(escape(caption)).set_uuid("table").to_html())


def cells(
    rows: pd.DataFrame, text: Sequence[str], index: Sequence[str], columns: Mapping[str, str]
) -> pd.DataFrame:
    """Build a table of text, in the order of `rows` and of `columns`."""
    table = rows.assign(text=text).groupby([*index, "metric"], sort=False).text.first()
    table = table.unstack("metric", sort=False)
    return table[[name for name in columns if name in table]].rename(columns=columns)


def percentages(rows: pd.DataFrame) -> list[str]:
    return [
        f"{100 * r.value:.1f} ({100 * r.low:.1f} to {100 * r.high:.1f})" for r in rows.itertuples()
    ]


def test_sets(table: pd.DataFrame) -> Any:
    """Group the test rows by data set, without those of single task types."""
    return without_types(table[table.split == "test"]).groupby("dataset", sort=False)


def without_types(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[[not is_task_type(name) for name in table.dataset]]


def panels(count: int, columns: int = 4, height: float = 2.6) -> tuple[Any, list[Any]]:
    """Make a figure with so many axes, all of one size however few there are."""
    import matplotlib.pyplot as plt  # slow, and some notebooks draw nothing

    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "figure.dpi": 110})
    plt.rcParams["text.parse_math"] = False  # labels hold the user's text, in which $ is a dollar
    rows = -(-count // columns)
    size = (12, height * rows + 0.3)
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)
    for spare in grid.flat[count:]:
        spare.set_visible(False)
    return figure, list(grid.flat[:count])
