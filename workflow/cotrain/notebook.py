"""What notebooks share: reading a study's tables, and showing and saving tables and figures."""

import os
import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from cotrain.evaluation.parts import is_task_type
from cotrain.evaluation.reading import REPORT_VARIABLE
from cotrain.evaluation.reading import read as read
from cotrain.evaluation.summary import number, with_interval
from cotrain.store.parquet import read_table

MEASURE = ["arm", "round", "dataset", "split", "role", "metric"]

_saved: set[str] = set()


def measured(study_dir: str) -> pd.DataFrame:
    """Return each metric's mean over seeds, with its `n` in one seed and any interval."""
    metrics, results = read(study_dir, "metrics"), read(study_dir, "results")
    means = metrics.groupby(MEASURE, sort=False)[["value", "n"]].mean().reset_index()
    both = means.merge(results, how="left", on=MEASURE, suffixes=("_plain", ""))
    return both.assign(value=both.value.fillna(both.pop("value_plain")))


def transcripts(study_dir: str) -> pd.DataFrame:
    return read_table(Path(study_dir, "tables", "transcripts.parquet")).to_pandas()


def show_html(markup: str) -> None:
    """Show escaped markup. The classes keep Jupyter from typesetting `$...$`."""
    display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'))


def say(tag: str, text: str) -> None:
    show_html(f"<{tag}>{escape(text)}</{tag}>")


def say_all(sentences: Sequence[str], folded_under: str | None = None) -> None:
    items = f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in sentences)}</ul>"
    if folded_under:
        items = f"<details><summary>{escape(folded_under)}</summary>{items}</details>"
    if len(sentences):
        show_html(items)


def show(table: pd.DataFrame, caption: str, name: str | None = None) -> None:
    """Show a table, unless it is empty. With a name, it is also saved as `latex/NAME.tex`."""
    if table.empty:
        return
    markup = _styled(table, "html").set_caption(escape(caption)).set_uuid("table").to_html()
    if name:
        file, link = _new_file("latex", name, "tex", "LaTeX")
        file.write_text(_latex(table, caption, file.stem), encoding="utf-8")
        markup += link
    show_html(markup)


def draw(figure: Any, name: str) -> None:
    """Show a figure, and save it as `figures/NAME.pdf`."""
    import matplotlib.pyplot as plt

    file, link = _new_file("figures", name, "pdf", "PDF")
    # Publishers refuse Type 3 fonts, and a date would make equal figures differ.
    with plt.rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, metadata={"CreationDate": None}, bbox_inches="tight")
    display(figure)
    plt.close(figure)
    show_html(link)


def cells(
    rows: pd.DataFrame, text: Sequence[str], index: Sequence[str], columns: Mapping[str, str]
) -> pd.DataFrame:
    """Build a table of text, in the order of `rows` and of `columns`."""
    table = rows.assign(text=text).groupby([*index, "metric"], sort=False).text.first()
    table = table.unstack("metric", sort=False)
    return table[[name for name in columns if name in table]].rename(columns=columns)


def figures(rows: pd.DataFrame, usual_n: float | None = None) -> list[str]:
    """Write rows of `measured` with their intervals, and with any `n` but the usual one."""
    return [
        (with_interval(r.metric, r.value, r.low, r.high) if pd.notna(r.low) else number(r.value))
        + f", n = {r.n:,.0f}" * bool(r.n != usual_n)
        for r in rows.itertuples()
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
    rows, used = -(-count // columns), min(count, columns)
    size = (12 * used / columns, height * rows + 0.3)
    figure, grid = plt.subplots(rows, used, figsize=size, layout="constrained", squeeze=False)
    for spare in grid.flat[count:]:
        spare.set_visible(False)
    return figure, list(grid.flat[:count])


def _styled(table: pd.DataFrame, language: str) -> Any:
    style = table.style.format(na_rep="", escape=language).format_index(escape=language)
    style = style.format_index(escape=language, axis=1).format_index_names(escape=language)
    return style.hide(names=True, axis=1)


def _latex(table: pd.DataFrame, caption: str, label: str) -> str:
    """Return a floating table that shrinks to the width of the text."""
    flat = table.reset_index().astype(str).replace("nan", "")
    lines = _styled(flat, "latex").hide().to_latex(hrules=True, column_format="l" * flat.shape[1])
    (text,) = _styled(pd.DataFrame([caption]), "latex").hide().hide(axis=1).to_string().splitlines()
    body = (
        f"\\begin{{table}}\n\\centering\n\\caption{{{text}}}\n\\label{{tab:{label}}}\n"
        "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
        f"{lines.strip()}}}\n\\end{{table}}\n"
    )
    return f"% Needs \\usepackage{{booktabs,graphicx}}\n{body}"


def _new_file(folder: str, name: str, suffix: str, label: str) -> tuple[Path, str]:
    """Return a path that this notebook has not used yet, and a link to it from the report."""
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:80]
    names = (f"{folder}/{stem}{f'-{n}' * (n > 1)}.{suffix}" for n in range(1, len(_saved) + 2))
    _saved.add(relative := next(own for own in names if own not in _saved))
    file = Path(os.environ.get(REPORT_VARIABLE, ""), relative)
    file.parent.mkdir(parents=True, exist_ok=True)
    return file, f'<p class="file"><a href="{relative}">{label}</a></p>'
