"""Grade a response to a multiple-choice question: see docs/grading.md."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

from cotrain.core.grade import Grade
from cotrain.grading.extraction import after_reasoning, standing_markers
from cotrain.grading.markers import Marker, closing_hash_line, find_boxes, find_markers
from cotrain.grading.notation import MAX_ANSWER_CHARS, bare
from cotrain.grading.prose import read_cues

_CONTEXT_CHARS = 120
_LEAD_IN = re.compile(
    r"(?:(?:option|choice|letter|I think|clearly|therefore|thus|probably)\b[:,]? ?)*+",
    re.IGNORECASE,
)
_LETTER = re.compile(
    r"[(\[] ?(?P<bracketed>[A-Za-z]) ?[)\]]"
    r"|(?P<letter>[A-Za-z])(?:(?P<mark>\)|[.:,;!](?= |$)| [-—](?= )| \()|(?= |$))"
)
_REASON = re.compile(r"\b(?:because|since|which|as|is (?:the )?(?:correct|right|best))\b")
_OR = r"\b(?i:or|maybe|perhaps|possibly|also|alternatively)\b"
# Neither the article nor the pronoun, nor a letter that is ruled out.
_OFFERED = re.compile(
    r"(?<![\w'])(?<!not )(?<!not \()"
    r"(?:(?![AI] (?!or\b|and\b|is\b)[a-z])[A-Z](?![\w'])|[a-z](?=\W*$|[,)]| or\b))"
)
_HEDGE = re.compile(rf"{_OR}(?: (?:it is|it's|even|option|choice))*+[ ,(\[]*+")
_JOINED = re.compile(rf"[^\w/]*+(?:{_OR}|and\b|/)")
_DENIAL = re.compile(r"(?:\bnot|n't)(?: be)?[ $*(\\]*$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\**\s+")
_CUE = re.compile(
    r"(?<!wrong )(?<!incorrect )\b(?:answer|(?:correct|right|best|final|my) (?:option|choice))\**"
    r"(?: (?:is|would be|should be|must be|will be)\b\**:?| ?[:=])[\s*]*+"
    r"|\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b:?\s*+"
    r"|(?:^|(?<=[.!] )|\b(?:so|thus|therefore|hence),? )"
    r"(?=\**(?:(?:option|choice) )?[*(]*(?-i:[A-Z])[*)]* is (?:the )?(?:correct|right|best)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_LETTERED_LINE = re.compile(r"[-*( ]*+(?:[Oo]ption )?[A-Z](?:[.:)]|\**$)")


def chosen(answer: str, choices: Sequence[str]) -> str | None:
    """Return the letter of the one choice that an answer names, by its letter or its text."""
    text, texts = _plain(answer), [_plain(choice) for choice in choices]
    if len(text) == 1 and text in LETTERS[: len(choices)]:  # even if it is another choice's text
        return text
    if answer.strip() in choices:  # some differ only in what `_plain` removes
        return _only([at for at, choice in enumerate(choices) if choice == answer.strip()])
    if len(answer) > MAX_ANSWER_CHARS:
        return None
    if places := _places(text, texts):
        return _only(places)
    text = _LEAD_IN.sub("", text, count=1)
    if letter := _leading_letter(text, texts):
        return letter
    reason = _REASON.search(text)
    if reason and _hedged(text[reason.start() :], texts):
        return None
    return _only(_places(text[: reason.start()].rstrip(" ,") if reason else text, texts))


def grade_choice(
    response: str, gold: str | None, choices: Sequence[str], *, prose: bool = True
) -> Grade:
    """Compare the choice that a response commits to with the gold letter, as `grade` does."""
    letter = _final_choice(after_reasoning(response), choices, prose)
    return Grade("no_answer" if letter is None else "right" if letter == gold else "wrong", letter)


def _plain(text: str) -> str:
    text = text[: MAX_ANSWER_CHARS + 1]
    for box in reversed(find_boxes(text)):
        text = text[: box.start] + box.content + text[box.end :]
    return bare(text).removeprefix("$")


def _only(places: list[int]) -> str | None:
    return LETTERS[places[0]] if len(places) == 1 else None


def _places(text: str, texts: list[str]) -> list[int]:
    """Return the choices with this text. Case matters only where it tells them apart (Aa, AA)."""
    exact = [at for at, other in enumerate(texts) if text and other == text]
    return exact or [at for at, other in enumerate(texts) if text and other.lower() == text.lower()]


def _leading_letter(text: str, texts: list[str]) -> str | None:
    """Return the letter that a text starts with, unless what follows names another choice."""
    if not (match := _LETTER.match(text)):
        return None
    place, mark = LETTERS.index((match["bracketed"] or match["letter"]).upper()), match["mark"]
    if place >= len(texts):
        return None
    rest = re.sub(r"^[.:,]? ", "", text[match.end() :])
    if mark == " (":
        rest = rest.removesuffix(")")
    if named := _places(rest, texts):
        return LETTERS[place] if place in named else None
    own = re.match(rf"{re.escape(texts[place])}(?!\w|\.\d)", rest, re.IGNORECASE)
    # `A dog`, `I think` and `E. coli` begin with no choice.
    is_word = not (match["bracketed"] or mark) or (mark == "." and rest[:1].islower())
    if own and texts[place]:
        rest = rest[own.end() :]
    elif is_word and rest and not _REASON.match(rest):
        return None
    offered = _named(_REASON.split(rest)[0], texts) | _hedged(rest, texts)
    return LETTERS[place] if offered <= {place} else None


def _named(text: str, texts: list[str]) -> set[int]:
    """Return the choices whose letter or text occurs."""
    letters = {LETTERS.index(letter.upper()) for letter in _OFFERED.findall(text)}
    return {
        place
        for place, choice in enumerate(texts)
        if place in letters
        or (choice and re.search(rf"(?<!\w)(?<!not ){re.escape(choice)}(?!\w)", text, re.I))
    }


def _hedged(text: str, texts: list[str]) -> set[int]:
    """Return the choices that follow a word such as `or`."""
    places = set()
    for hedge in _HEDGE.finditer(text):
        if letter := _OFFERED.match(text, hedge.end()):
            places.add(LETTERS.index(letter[0].upper()))
        rest = text[hedge.end() :].lower()
        places |= {at for at, other in enumerate(texts) if other and rest.startswith(other.lower())}
    return places & set(range(len(texts)))


def _final_choice(text: str, choices: Sequence[str], prose: bool) -> str | None:
    markers = find_markers(text)
    line = closing_hash_line(text)
    # To the maths grader, `#### B` is a heading.
    if line and chosen(line, choices) and not (markers and markers[-1].end > text.rfind("####")):
        markers.append(Marker(text.rfind("####"), len(text), "hashes", line))
    if prose:
        start = markers[-1].end if markers else 0
        markers += read_cues(_CUE, text, start, lambda _, rest: _stated(rest, choices))
    if not markers:
        return _unannounced(text, choices) if prose else None
    letters = {_marked(text, marker, choices) for marker in standing_markers(text, markers)}
    return letters.pop() if len(letters) == 1 else None


def _stated(passage: str, choices: Sequence[str]) -> str | None:
    """Return the letter that follows a cue, `?` for a hedge, or None if no choice is named."""
    line, texts = passage.partition("\n")[0], [_plain(choice) for choice in choices]
    if letter := chosen(line, choices):
        return letter
    # Later sentences may discuss other choices, but not offer them.
    first, *later = _SENTENCE_END.split(line)
    letter, rest = chosen(first, choices), _plain(" ".join(later))
    rivals = {LETTERS[place] for place in _hedged(rest, texts)}
    rivals.update(filter(None, (chosen(part, choices) for part in (rest, *later[:2]))))
    if letter and rivals <= {letter}:
        return letter
    return "?" if _named(_plain(first), texts) else None


def _marked(text: str, marker: Marker, choices: Sequence[str]) -> str | None:
    if marker.kind == "statement":
        return marker.content.strip("?") or None
    if _DENIAL.search(text[max(0, marker.start - _CONTEXT_CHARS) : marker.start]):
        return None
    letter = chosen(marker.content, choices)
    if letter is None and marker.kind == "tag":  # which may hold a sentence, or boxes
        letter = _final_choice(marker.content, choices, prose=True)
    after = text[marker.end : marker.end + _CONTEXT_CHARS].partition("\n")[0]
    if joined := _JOINED.match(after):
        rival = chosen(_SENTENCE_END.split(after[joined.end() :])[0], choices)
        return letter if rival in (None, letter) else None
    return letter


def _unannounced(text: str, choices: Sequence[str]) -> str | None:
    """Read the whole response, or its first or last line unless it goes through the choices."""
    lines = [line.strip() for line in text.strip().splitlines()]
    if len(lines) == 1:
        return chosen(text, choices)
    lettered = [line for line in lines if _LETTERED_LINE.match(line)]
    if len(lettered) == 1 and lettered[0] in (lines[0], lines[-1]):
        return chosen(lettered[0], choices)
    return None
