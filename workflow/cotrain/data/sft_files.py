"""Read ready-made SFT data: rows of a prompt and a completion, or of messages."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from cotrain.core.problem import Problem
from cotrain.core.roles import Message
from cotrain.data.cells import exact_text
from cotrain.data.chats import before_question, messages_in
from cotrain.data.files import read_table
from cotrain.data.table import MAY_SKIP, Row, find_column
from cotrain.errors import UserError

MESSAGES, PROMPT, COMPLETION = "messages", "prompt", "completion"
FEWEST_WORDS = 4  # a shorter text could lie inside another by chance
_WORD = re.compile(r"\w+|\S")

Words = tuple[str, ...]


@dataclass(frozen=True)
class Exchange:
    """One response to teach, with all that comes before it."""

    messages: tuple[Message, ...] | None  # before the prompt, if the row is a chat
    prompt: str
    completion: str


def read_exchanges(path: Path, encoding: str | None, skipped: list[str]) -> list[Exchange]:
    """Return each completion, and each message of an assistant. Faults go into `skipped`."""
    table = read_table(path, (MESSAGES, PROMPT, COMPLETION), encoding=encoding)
    whole, prompt, completion = (find_column(table, [n]) for n in (MESSAGES, PROMPT, COMPLETION))
    if not (whole or (prompt and completion)):
        found = ", ".join(repr(column[:40]) for column in table.columns)
        raise UserError(
            f"{table.name}: SFT needs the columns '{PROMPT}' and '{COMPLETION}', or '{MESSAGES}', "
            f"and the file has {found}"
        )

    def read_row(row: Row) -> list[Exchange]:
        if not (prompt and completion):
            return _replies(messages_in(row[whole or ""], MESSAGES) or [], 0, MESSAGES)
        asked, said = messages_in(row[prompt], prompt), messages_in(row[completion], completion)
        if not (asked or said):
            texts = [exact_text(row[column], column) for column in (prompt, completion)]
            if not all(texts):
                raise UserError(f"'{completion if texts[0] else prompt}' is empty")
            return [Exchange(None, *texts)]
        if not (asked and said):
            raise UserError(f"'{prompt}' and '{completion}' must both be chats, or neither")
        return _replies(asked + said, len(asked), completion)

    rows = replace(table, may_skip=MAY_SKIP, skipped=skipped).read(read_row)
    return [exchange for _, own in rows for exchange in own]


def _replies(chat: list[Message], start: int, column: str) -> list[Exchange]:
    places = [n for n in range(start, len(chat)) if chat[n][0] == "assistant"]
    if not places or not all(chat[n][1] for n in places):
        raise UserError(f"'{column}' must hold messages of the assistant, none of them empty")
    return [
        Exchange(tuple(before_question(chat[:n], column)), chat[n - 1][1], chat[n][1])
        for n in places
    ]


def without_held_out(exchanges: Sequence[Exchange], problems: Sequence[Problem]) -> list[Exchange]:
    """Drop the exchanges that hold one of the questions, or that a question holds.

    Spacing and case do not matter, nor do a question's choices, or wording that all of them share.
    """
    stems = [_words(p.question.rsplit("\n", len(p.choices))[0]) for p in problems]
    cores = [core for core in _without_shared(stems) if len(core) >= FEWEST_WORDS]
    asked = [
        [_words(e.prompt), *(_words(text) for who, text in e.messages or () if who == "user")]
        for e in exchanges
    ]
    questions_in = _finder([*stems, *cores])
    prompts_in = _finder(words for own in asked for words in own)
    inside = {words for stem in stems for words in prompts_in(stem)}
    return [
        exchange
        for exchange, own in zip(exchanges, asked, strict=True)
        if not any(words in inside or questions_in(words) for words in own)
    ]


def _finder(texts: Iterable[Words]) -> Callable[[Words], list[Words]]:
    """Return what lists those of the texts that another holds. A short one must be all of it."""
    by_start: dict[Words, dict[int, set[Words]]] = defaultdict(lambda: defaultdict(set))
    for text in texts:
        by_start[text[:FEWEST_WORDS]][len(text)].add(text)
    return lambda words: [
        words[at : at + length]
        for at in range(max(len(words) - FEWEST_WORDS + 1, 1))
        for length, known in by_start.get(words[at : at + FEWEST_WORDS], {}).items()
        if words[at : at + length] in known
    ]


def _without_shared(texts: Sequence[Words]) -> list[Words]:
    """Cut off the words with which all texts begin or end, such as an instruction."""

    def shared(columns: Iterable[Words]) -> int:
        return sum(1 for _ in takewhile(lambda words: len(set(words)) == 1, columns))

    start, end = shared(zip(*texts, strict=False)), shared(zip(*map(reversed, texts), strict=False))
    if end and not texts[0][-end].isalnum():  # a question's own mark
        end -= 1
    return [text[start : len(text) - end] for text in texts]


def _words(text: str) -> Words:
    return tuple(_WORD.findall(text.casefold()))
