"""The passages that an answer rests on, as multi-hop question sets name them."""

import ast
import json
from contextlib import suppress
from typing import Any

from cotrain.data.columns import cell_text
from cotrain.data.list_cells import distinct_texts
from cotrain.errors import UserError

METADATA = "metadata"
IDS = "supporting_ids"
TITLES = "supporting_titles"
FACTS = "supporting_facts"  # of HotpotQA and 2WikiMultiHopQA
STEPS = "question_decomposition"  # of MuSiQue
SUPPORT = (IDS, TITLES, FACTS, STEPS)


def read_support(row: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Their ids and their titles, from the row's `metadata` or from columns of their own."""
    metadata = row.get(METADATA)
    if isinstance(metadata, str) and any(name in metadata for name in SUPPORT):
        metadata = _nested(metadata, METADATA)
    metadata = metadata if isinstance(metadata, dict) else {}
    found = {name: metadata.get(name) or row.get(name) for name in SUPPORT}
    titles = (
        distinct_texts(found[TITLES], TITLES)
        or distinct_texts(_titles_of_facts(_nested(found[FACTS], FACTS)), FACTS)
        or distinct_texts(_titles_of_steps(_nested(found[STEPS], STEPS)), STEPS)
    )
    return distinct_texts(found[IDS], IDS), titles


def _nested(cell: Any, column: str) -> Any:
    """CSV holds an object as JSON, or as Python prints it."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("{", "[")):
        return cell
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError):
            return parse(cell.strip())
    raise UserError(f"'{column}' is not valid JSON: {cell[:60]!r}")


def _titles_of_facts(facts: Any) -> Any:
    if isinstance(facts, dict) and "title" in facts:
        return facts["title"]
    # The authors' own files have pairs of a title and a sentence's number.
    if isinstance(facts, list) and all(isinstance(fact, list) and fact for fact in facts):
        return [fact[0] for fact in facts]
    if facts:
        raise UserError(
            f"'{FACTS}' must hold a list under 'title', or [title, sentence] pairs, "
            f"not {cell_text(facts)[:60]}"
        )
    return None


def _titles_of_steps(steps: Any) -> list[Any]:
    """Other sets have steps too, but without paragraphs."""
    steps = steps if isinstance(steps, list) else []
    paragraphs = [step.get("support_paragraph") for step in steps if isinstance(step, dict)]
    return [paragraph.get("title") for paragraph in paragraphs if isinstance(paragraph, dict)]
