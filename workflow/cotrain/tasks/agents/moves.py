"""What agents in a text environment are told, and how their words are read."""

import re

from cotrain.core.roles import Voice
from cotrain.core.segments import Level, Move, View
from cotrain.core.tags import last_block
from cotrain.tasks.search.passages import inert

_TAGS: dict[Level, str] = {"high": "subtask", "low": "action", "flat": "action"}
_TEMPLATES: dict[Level, str] = {
    "high": (
        "You plan a task in a text world, and an executor acts for you. Each time, name the next "
        "subtask in a few words inside <subtask> </subtask>.\n\nTask: {question}\n"
    ),
    "low": (
        "You carry out one subtask in a text world. Each time, write <action>a command; False"
        "</action>, with True for False if that command finishes it.\n\nSubtask: {question}\n"
    ),
    "flat": (
        "You carry out a task in a text world. Each time, write one command inside <action> "
        "</action>.\n\nTask: {question}\n"
    ),
}
_FLAG = re.compile(r";\s*(true|false)\W*\Z", re.IGNORECASE)


def voice_of(level: Level) -> Voice:
    return Voice(_TEMPLATES[level], f"<{_TAGS[level]}>", f"</{_TAGS[level]}>")


def write_move(level: Level, move: Move) -> str:
    flag = f"; {move.hands_back}" if level == "low" else ""
    return f"<{_TAGS[level]}>{inert(move.text)}{flag}</{_TAGS[level]}>"


def read_move(level: Level, view: View, said: str) -> Move | None:
    """Read a turn's move. An executor that leaves out its flag keeps control."""
    text = last_block(said, _TAGS[level]) or ""
    flag = _FLAG.search(text) if level == "low" else None
    words = text[: flag.start() if flag else None].split()
    hands_back = flag is not None and flag[1].lower() == "true"
    return Move(view, " ".join(words), hands_back=hands_back) if words else None
