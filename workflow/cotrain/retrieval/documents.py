"""A corpus row, as Search-R1 and FlashRAG write it: `contents` is a title line, then the text."""

import json
import math
from typing import Any

from cotrain.core.passages import Passage
from cotrain.data.json_rows import parse_json
from cotrain.data.table import name_key
from cotrain.text.files import not_in_encoding

Document = dict[str, Any]
KEYS = ("id", "contents", "title", "text")


def parse_document(line: bytes) -> Document:
    """Parse a line, or raise a ValueError that says what is wrong with it."""
    try:
        row = parse_json(line.decode())
    except UnicodeDecodeError:
        raise ValueError(not_in_encoding("utf-8")) from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"expected one JSON object on each line ({error.msg}: column {error.colno})"
        ) from None
    return as_document(row)


def as_document(row: Any) -> Document:
    """Return the row, with its title and text under `contents`, and any `id` as text."""
    if not isinstance(row, dict):
        raise ValueError("expected one JSON object on each line")
    for key in [key for key in row if key not in KEYS]:
        if (usual := name_key(key)) in KEYS:
            row.setdefault(usual, row[key])
    contents, title = _cell(row, "contents"), " ".join((_label(row, "title") or "").split())
    if not contents and isinstance(row.get("text"), str):
        contents = f'"{title}"\n{row["text"]}'
    if not isinstance(contents, str):
        found = ", ".join(map(repr, row)) or "none"
        raise ValueError(f"'contents' or 'text' must hold a string; the keys are {found}")
    contents = well_formed(contents)
    if title and _title_and_text(contents)[0].strip('"').split() != title.strip('"').split():
        contents = f'"{title}"\n{contents}'
    row["contents"] = contents
    if "id" in row:
        row["id"] = _label(row, "id")
    return row


def _cell(row: Document, key: str) -> Any:
    """Return a field, or None for the NaN that a data frame has in an empty cell."""
    value = row.get(key)
    return None if isinstance(value, float) and math.isnan(value) else value


def _label(row: Document, key: str) -> str | None:
    """Return an id or a title as text."""
    if (name := _cell(row, key)) is None:
        return None
    # pandas writes 7 as 7.0 in a column with gaps. A title is taken as it is spelled.
    whole = key == "id" and isinstance(name, float) and name.is_integer()
    return well_formed(str(int(name) if whole else name))


def as_passage(document: Document) -> Passage:
    return Passage(document.get("id"), *_title_and_text(document["contents"]))


def _title_and_text(contents: str) -> tuple[str, str]:
    title, newline, text = contents.partition("\n")
    if not newline:
        title, text = "", title
    title = title.strip()
    if len(title) > 1 and title[0] == title[-1] == '"':
        title = title[1:-1]
    return title, text.strip()


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON can hold and tokenizers and Parquet cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
