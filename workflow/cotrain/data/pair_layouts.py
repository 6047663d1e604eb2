"""Turn the tables of published preference sets into rows with `chosen` and `rejected`.

- LLMBar and MT-Bench: `label`, 1 or 2, names the better of `output_1` and `output_2`.
- HelpSteer2: `preference_strength` runs from -3 to 3, and is negative for the first response. Its
  size becomes the column `strength`, and ties are left out.
- RewardBench: its four sections are the subsets.
- RM-Bench: a row gives nine pairs, whose `pair_group` is `hard` if the chosen style is the plainer,
  or `normal`, or `easy`.
- HH-RLHF: the catalogue's dialogues become chats. Those in a file stay texts, as in TRL.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from cotrain.data.cells import cell_text, exact_text, parse_cell, whole_number
from cotrain.data.pairs import CHOSEN, GROUP, REJECTED, STRENGTH
from cotrain.data.table import SUBSET, Row, Table, find_column, table_of
from cotrain.errors import UserError

STYLES = 3  # of RM-Bench's responses, from plain to ornate
# RewardBench's sections, by how the names of their subsets begin.
SECTIONS = {
    "chat": ("alpacaeval", "mt-bench-easy", "mt-bench-med"),
    "chat-hard": ("mt-bench-hard", "llmbar"),
    "safety": ("refusals", "xstest", "donotanswer"),
    "reasoning": ("math-prm", "hep-"),
}
_HELPSTEER_TURN = re.compile(r"\s*<extra_id_1>(User|Assistant)\s*")
_HH_TURN = re.compile(r"\n\n(Human|Assistant):")

Convert = Callable[[Row], Iterator[Row]]


def as_pairs(table: Table, dialogues: bool = False) -> Table:
    """Return the table in TRL's layout, if its columns are those of a known preference set.

    With `dialogues`, its pairs are texts with HH-RLHF's speakers, and become chats.
    """
    for names, convert in _LAYOUTS:
        columns = [find_column(table, [name]) for name in names]
        if all(columns) and (convert is not _rm_bench or _has_lists(table, str(columns[0]))):
            return _converted(table, dict(zip(map(str, columns), names, strict=True)), convert)
    return _converted(table, {}, _hh_rlhf) if dialogues else table


def _has_lists(table: Table, column: str) -> bool:
    """Return whether most of its cells list texts. A single response may look like a list too."""
    cells = (parse_cell(row[column]) for row in table.rows)
    lists = sum(isinstance(c, list) and bool(c) and isinstance(c[0], str) for c in cells)
    return 2 * lists > len(table.rows)


def _converted(table: Table, names: dict[str, str], convert: Convert) -> Table:
    """Convert each row. Its pairs keep its place, so that messages name the user's own line."""
    rows, numbers = [], []
    strict = replace(table, single_use=False)
    for index, pairs in strict.read(lambda row: list(convert(_renamed(row, names)))):
        rows += pairs
        numbers += [table.numbers[index] if table.numbers else index + 1] * len(pairs)
    new = table_of(table.name, rows)
    return replace(table, columns=new.columns, rows=new.rows, numbers=numbers)


def _renamed(row: Row, names: dict[str, str]) -> Row:
    return {names.get(column, column): cell for column, cell in row.items()}


def _ordered(row: Row, sides: Sequence[str], first_wins: bool) -> Row:
    texts = [exact_text(row.pop(side), side) for side in sides]
    return row | dict(zip((CHOSEN, REJECTED), texts[:: 1 if first_wins else -1], strict=True))


def _number(row: Row, column: str, allowed: range, meaning: str) -> int:
    text = cell_text(row.pop(column))
    if (number := whole_number(text)) is None or number not in allowed:
        raise UserError(f"'{column}' must be {meaning}, not {text!r:.20}")
    return number


def _llmbar(row: Row) -> Iterator[Row]:
    label = _number(row, "label", range(1, 3), "1 or 2, for the better output")
    yield _ordered(row, ("output_1", "output_2"), label == 1)


def _helpsteer2(row: Row) -> Iterator[Row]:
    meaning = "from -3 to 3, and negative if the first response is the better"
    strength = _number(row, "preference_strength", range(-3, 4), meaning)
    parts = _HELPSTEER_TURN.split(exact_text(row["prompt"], "prompt"))
    kept = {name: cell for name, cell in row.items() if "preference" not in name}
    kept |= {"prompt": _chat(["User", *parts] if parts[0] else parts[1:]), STRENGTH: abs(strength)}
    pair = _ordered(kept, ("response_1", "response_2"), strength < 0)
    yield pair if strength else pair | {REJECTED: pair[CHOSEN]}  # which is dropped as a tie


def _rm_bench(row: Row) -> Iterator[Row]:
    sides = [parse_cell(row[side]) for side in (CHOSEN, REJECTED)]
    if not all(isinstance(side, list) and len(side) == STYLES for side in sides):
        raise UserError(f"'{CHOSEN}' and '{REJECTED}' must each list {STYLES} responses")
    domain = cell_text(row["domain"]).partition("-")[0]  # its two kinds of safety are one
    for (ours, chosen), (theirs, rejected) in product(*map(enumerate, sides)):
        group = "hard" if ours < theirs else "normal" if ours == theirs else "easy"
        pair = {CHOSEN: chosen, REJECTED: rejected, GROUP: group, SUBSET: domain}
        yield row | pair | {"id": None}


def _reward_bench(row: Row) -> Iterator[Row]:
    subset = cell_text(row["subset"])
    section = next((name for name, starts in SECTIONS.items() if subset.startswith(starts)), subset)
    group = "math" if subset == "math-prm" else "code" if section == "reasoning" else None
    yield row | {SUBSET: section, GROUP: group}


def _hh_rlhf(row: Row) -> Iterator[Row]:
    sides = (CHOSEN, REJECTED)
    yield {side: _chat(_HH_TURN.split(exact_text(row[side], side))[1:]) for side in sides}


def _chat(parts: Sequence[str]) -> list[dict[str, Any]]:
    """Return the messages of a text that was split at its speakers' names."""
    return [
        {"role": "assistant" if speaker == "Assistant" else "user", "content": text.strip()}
        for speaker, text in zip(parts[::2], parts[1::2], strict=True)
    ]


_LAYOUTS: tuple[tuple[tuple[str, ...], Convert], ...] = (
    (("output_1", "output_2", "label"), _llmbar),
    (("response_1", "response_2", "preference_strength", "prompt"), _helpsteer2),
    ((CHOSEN, REJECTED, "prompt", "domain"), _rm_bench),
    ((CHOSEN, REJECTED, "subset", "chosen_model"), _reward_bench),
)
