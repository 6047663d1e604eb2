"""Read Lean theorems, and take their statements apart."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from textwrap import dedent

from cotrain.data.table import Table, table_of
from cotrain.errors import UserError
from cotrain.text.files import TextFile

STATEMENT_COLUMNS = ("formal_statement", "statement", "theorem")
_COMMENT = re.compile(r"/-.*?-/|--[^\n]*", re.DOTALL)
_MODIFIERS = r"(?:@\[[^\]]*\]\s*|(?:private|protected|public|noncomputable|nonrec)\s+)*"
_DECLARATION = re.compile(
    rf"^[ \t]*{_MODIFIERS}(?:(?:theorem|lemma)\s+([^\s(\[{{:⦃]+)|example\b)", re.MULTILINE
)
_OTHER_COMMAND = re.compile(
    rf"^{_MODIFIERS}(?:#|(?:def|abbrev|instance|structure|inductive|class|axiom|variable|open|end"
    r"|namespace|section|notation|macro|set_option)\b)",
    re.MULTILINE,
)
_NEXT_COMMAND = re.compile(r"\n(?=[^\s·])")
_OPENING, _CLOSING = "([{⟨⦃", ")]}⟩⦄"


def is_lean(path: Path) -> bool:
    return path.suffix.lower() == ".lean" or (path.is_dir() and any(path.rglob("*.lean")))


def read_lean(path: Path, encoding: str | None) -> Table:
    """Return a row for each theorem in a `.lean` file, or in those below a folder."""
    rows, numbers = [], []
    for file in sorted(path.rglob("*.lean")) if path.is_dir() else [path]:
        if any(part.startswith(".") for part in file.relative_to(path).parts):
            continue
        with file.open("rb") as stream:
            text = without_comments(TextFile(stream, str(file), encoding).read())
        starts = list(_DECLARATION.finditer(text))
        for start, end in zip(starts, [*(s.start() for s in starts[1:]), len(text)], strict=False):
            statement = _OTHER_COMMAND.split(text[start.start() : end])[0]
            rows.append({"id": start[1], "statement": statement})
            numbers.append(text.count("\n", 0, start.start()) + 1)
    if not rows:
        raise UserError(f"{path}: there is no theorem in it")
    return table_of(str(path), rows, *((), "theorem") if path.is_dir() else (numbers, "line"))


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: "\n" * found[0].count("\n"), re.sub(r"\r\n?", "\n", text))


def split_theorem(text: str) -> tuple[str, str | None]:
    """Return a theorem's statement without its name, and its tactic proof if it has a whole one."""
    text = without_comments(text)
    if declared := list(_DECLARATION.finditer(text)):
        text = text[declared[-1].end() :]
    # A `let` in the statement has `:=` too.
    places = [place for place in _outside_brackets(text) if text.startswith(":=", place)]
    proved = (p for p in places if re.match(r":=\s*(by\b|sorry\b|\Z)", text[p:]))
    end = next(proved, places[-1] if places and declared else len(text))
    statement = text[:end].strip()
    if not any(statement[place] == ":" for place in _outside_brackets(statement)):
        raise UserError(f"a statement needs a colon before its claim: {statement!r:.60}")
    body = re.match(r":=\s*by\b", text[end:])
    proof = (
        after_by(_NEXT_COMMAND.split(text[end + body.end() :])[0], text[: end + body.end()])
        if body
        else ""
    )
    return statement, None if not proof or re.search(r"\bsorry\b", proof) else proof


def after_by(tactics: str, before: str) -> str:
    """Return tactics without their indentation, where the first may share a line with `by`."""
    first, _, rest = tactics.partition("\n")
    column = " " * len(before.rpartition("\n")[2])
    is_aligned = rest.startswith(column)
    return dedent(column + tactics if is_aligned else f"{first.strip()}\n{dedent(rest)}").strip()


def binders_and_claim(statement: str) -> tuple[list[str], str]:
    colon = next(place for place in _outside_brackets(statement) if statement[place] == ":")
    starts = [p for p in _outside_brackets(statement[:colon]) if statement[p] in _OPENING]
    ends = [*starts[1:], colon]
    binders = [statement[a:b].strip() for a, b in zip(starts, ends, strict=False)]
    return binders, statement[colon + 1 :].strip()


def negation(statement: str) -> str:
    binders, claim = binders_and_claim(statement)
    return f": ¬ (∀ {' '.join(binders)}, {claim})" if binders else f": ¬ ({claim})"


def split_at(separator: str, text: str) -> list[str]:
    """Split a text wherever this character stands outside all brackets."""
    places = (place for place in _outside_brackets(text) if text[place] == separator)
    cuts = [-1, *places, len(text)]
    return [text[a + 1 : b].strip() for a, b in pairwise(cuts)]


def tactics_of(proof: str) -> list[str]:
    """Split a proof into its outermost tactics, each with the lines that belong to it."""
    blocks = re.split(r"\n(?=[^\s|<])", proof.strip())
    is_plain = (not re.search(r"\n|<;>|\bby\b|^[·.]|\||=>", block) for block in blocks)
    parts = (split_at(";", b) if plain else [b] for b, plain in zip(blocks, is_plain, strict=True))
    return [tactic for own in parts for tactic in own if tactic]


def _outside_brackets(text: str) -> Iterator[int]:
    """Yield the places that no bracket encloses, with those of the outermost opening brackets."""
    depth = 0
    for place, character in enumerate(text):
        if not depth:
            yield place
        depth += (character in _OPENING) - (character in _CLOSING and depth > 0)
