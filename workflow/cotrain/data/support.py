"""The passages that an answer rests on, as multi-hop question sets name them."""

from typing import Any

from cotrain.data.cells import cell_text, distinct_texts, parse_cell
from cotrain.errors import UserError

METADATA = "metadata"
IDS = "supporting_ids"
TITLES = "supporting_titles"
FACTS = "supporting_facts"  # of HotpotQA and 2WikiMultiHopQA
STEPS = "question_decomposition"  # of MuSiQue
SUPPORT = (IDS, TITLES, FACTS, STEPS)


def read_support(row: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Read the passages' ids and titles, from the row's `metadata` or their own columns."""
    metadata = row.get(METADATA)
    if isinstance(metadata, str) and any(name in metadata for name in SUPPORT):
        metadata = _nested(metadata, METADATA)
    metadata = metadata if isinstance(metadata, dict) else {}
    found = {name: metadata.get(name) or row.get(name) for name in SUPPORT}
    sources = ((name, _titles(_nested(found[name], name), name)) for name in (FACTS, STEPS))
    inferred = (distinct_texts(titles, name) for name, titles in sources)
    titles = distinct_texts(found[TITLES], TITLES) or next(filter(None, inferred), ())
    return distinct_texts(found[IDS], IDS), titles


def _nested(cell: Any, column: str) -> Any:
    if isinstance(cell := parse_cell(cell), str) and cell.lstrip().startswith(("{", "[")):
        raise UserError(f"'{column}' is not valid JSON: {cell[:60]!r}")
    return cell


def _titles(cell: Any, column: str) -> Any:
    match cell:
        case {"title": title} | {"support_paragraph": {"title": title}} | [str(title), _]:
            return title
        case list() if all(isinstance(part, list | dict) for part in cell):
            return [_titles(part, column) for part in cell]
    if cell and column == FACTS:  # other sets have steps too, but without paragraphs
        shapes = "a list under 'title', or [title, sentence] pairs"
        raise UserError(f"'{FACTS}' must hold {shapes}, not {cell_text(cell)[:60]}")
    return None
