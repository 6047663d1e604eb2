"""A corpus row, as Search-R1 and FlashRAG write it: `contents` is a title line, then the text."""

import json
from typing import Any

from cotrain.core.passages import Passage
from cotrain.data.json_rows import parse_json
from cotrain.data.table import name_key

Document = dict[str, Any]
KEYS = ("id", "contents", "title", "text")


def parse_document(line: bytes) -> Document:
    """Raises a ValueError that says what is wrong with the line."""
    try:
        row = parse_json(line.decode())
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"expected one JSON object on each line ({error.msg}: column {error.colno})"
        ) from None
    return as_document(row)


def as_document(row: Any) -> Document:
    """The row, with text under `contents`, and under `id` if it has one."""
    if not isinstance(row, dict):
        raise ValueError("expected one JSON object on each line")
    for key in [key for key in row if key not in KEYS]:
        if (usual := name_key(key)) in KEYS:
            row.setdefault(usual, row[key])
    contents = row.get("contents")
    if not contents and isinstance(row.get("text"), str):
        title = row.get("title")
        contents = f'"{"" if title is None else title}"\n{row["text"]}'
    if not isinstance(contents, str):
        found = ", ".join(map(repr, row)) or "none"
        raise ValueError(f"'contents' or 'text' must hold a string; the keys are {found}")
    row["contents"] = well_formed(contents)
    if (name := row.get("id")) is not None:
        whole = isinstance(name, float) and name.is_integer()  # as pandas writes a column with gaps
        row["id"] = well_formed(str(int(name) if whole else name))
    return row


def as_passage(document: Document) -> Passage:
    title, newline, text = document["contents"].partition("\n")
    if not newline:
        title, text = "", title
    title = title.strip()
    if len(title) > 1 and title[0] == title[-1] == '"':
        title = title[1:-1]
    return Passage(document.get("id"), title, text.strip())


def well_formed(text: str) -> str:
    """Without lone surrogates, which JSON can hold and tokenizers and Parquet cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
