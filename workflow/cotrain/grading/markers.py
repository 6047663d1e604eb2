"""Locate answer tags, boxes and `####` lines, in one pass over the text for each kind."""

import re
from typing import Literal, NamedTuple

from cotrain.grading.notation import MAX_ANSWER_CHARS, WORD

_TAG = re.compile(r"< ?(/?) ?answer ?>", re.IGNORECASE)
_BRACE = re.compile(
    r"(?P<box>\\(?:boxed|fbox) ?\{)|\\boxed (?P<unbraced>-?\w+(?:\.\d+)?)|\\.|[{}]", re.DOTALL
)
_HASHES = re.compile(r"(?<!#)####(?!#)\s*+([^\n#<]*(?:<(?![/a-z])[^\n#<]*)*+)")
_STARTS_AS_VALUE = re.compile(r"(?![*]*\d+[.):] +[*]*[A-Za-z])[-−+*$€£(\[.]*[\d\\]|[a-z] ?=")
# What a model writes when it repeats the instructions.
_PLACEHOLDER = re.compile(r"[\s.…]*+(?:(?:your |final )*answer(?: here)?\s*)?", re.IGNORECASE)


class Marker(NamedTuple):
    """A place where a response gives an answer."""

    start: int
    end: int
    kind: Literal["tag", "box", "hashes", "statement"]
    content: str


def find_markers(text: str) -> list[Marker]:
    """Explicit markers in order. Of nested ones, only the outermost is listed."""
    outermost: list[Marker] = []
    for marker in sorted([*_tags(text), *find_boxes(text), *_hash_lines(text)]):
        is_nested = outermost and marker.start < outermost[-1].end
        if not is_nested and not _PLACEHOLDER.fullmatch(marker.content):
            outermost.append(marker)
    return outermost


def find_boxes(text: str) -> list[Marker]:
    """Find each closed box that holds no other box."""
    boxes: list[Marker] = []
    opened: list[re.Match[str]] = []
    for token in _BRACE.finditer(text):
        if token["unbraced"]:
            boxes.append(Marker(*token.span(), "box", token["unbraced"]))
        elif token["box"] or token[0] == "{":
            opened.append(token)
        elif token[0] == "}" and opened:
            opener = opened.pop()
            if opener["box"] and not (boxes and boxes[-1].start > opener.start()):
                content = text[opener.end() : token.start()]
                boxes.append(Marker(opener.start(), token.end(), "box", content))
    return boxes


def closing_hash_line(text: str) -> str | None:
    """Return what follows `####` on the last line, whether or not it looks like a heading."""
    _, hashes, rest = text.rpartition("####")
    return rest.strip() if hashes and "\n" not in rest.strip() else None


def _tags(text: str) -> list[Marker]:
    tags, opener = [], None
    for tag in _TAG.finditer(text):
        if opener and tag[1]:
            tags.append(Marker(opener.start(), tag.end(), "tag", text[opener.end() : tag.start()]))
        opener = None if tag[1] else tag
    return tags


def _hash_lines(text: str) -> list[Marker]:
    """Find the `####` lines that read as a value, and not as a Markdown heading."""
    last = len(text.rstrip())
    return [
        Marker(*line.span(), "hashes", line[1])
        for line in _HASHES.finditer(text)
        if _STARTS_AS_VALUE.match(line[1][:MAX_ANSWER_CHARS])
        and (line.end() >= last or len(WORD.findall(line[1])) <= 1)
    ]
