"""Read ready-made SFT data: rows of a prompt and a completion, or of messages."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from cotrain.core.roles import Message
from cotrain.data.cells import exact_text
from cotrain.data.chats import before_question, messages_in
from cotrain.data.files import read_table
from cotrain.data.table import MAY_SKIP, Row, find_column
from cotrain.errors import UserError

MESSAGES, PROMPT, COMPLETION = "messages", "prompt", "completion"
LEADING_WORDS = 6  # a shorter question could lie inside a prompt by chance
_WORD = re.compile(r"\w+|\S")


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


def quotes_any(questions: Iterable[str]) -> Callable[[Exchange], bool]:
    """Return a test for the exchanges that hold one of these questions, however it is spaced."""
    by_start: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
    for question in map(_words, questions):
        by_start[question[:LEADING_WORDS]].append(question)

    def holds(words: tuple[str, ...]) -> bool:
        starts = range(max(len(words) - LEADING_WORDS + 1, 1))
        return any(
            words[at : at + len(question)] == question
            for at in starts
            for question in by_start.get(words[at : at + LEADING_WORDS], ())
        )

    def test(exchange: Exchange) -> bool:
        earlier = (text for speaker, text in exchange.messages or () if speaker == "user")
        return any(holds(_words(text)) for text in (exchange.prompt, *earlier))

    return test


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))
