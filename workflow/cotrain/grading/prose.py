"""Read an answer out of ordinary sentences."""

import re
from collections import deque
from collections.abc import Callable
from itertools import zip_longest

from cotrain.grading.markers import Marker
from cotrain.grading.mentions import SENTENCE_END, Mention, alternatives, find_mentions, is_denied
from cotrain.grading.notation import MAX_ANSWER_CHARS, WORD, bare, tidy

# Twice the longest answer, so a number cut in two by the window's edge is too long to count.
_WINDOW = 2 * MAX_ANSWER_CHARS
_MAX_STATEMENTS = 8

_CUE = re.compile(
    r"\b(?:final )?answer\**(?: (?:is|would be|should be|must be|will be)\b[ *]{0,4}:?| ?[:=]\**)"
    r"|\bfinal answer\**(?=\n)|<answer>",
    re.IGNORECASE,
)
# `Check the answer: 18 / 2 = 9` states no answer.
_CHECKING = re.compile(r"(?:check|verify|test)(?:ing)? (?:if |whether )?\w+ $", re.IGNORECASE)
_LEAD_IN = re.compile(
    r"(?:[\W_]|\b(?:about|approximately|around|exactly|either|between|equal|to|not|then|thus"
    r"|therefore|actually|indeed|just|simply|probably|maybe|option|choice)\b)*+",
    re.IGNORECASE,
)
_HEADING = re.compile(r"(?i)(?:\W|\b(?:so|thus|therefore|the|my|final|correct|right)\b)*+")
_COMMENT = re.compile(
    r"\b(?:since|because)\b| \((?=\w+ \w)"
    r"|, (?=(?:as|which|who|not|so|s?he|it|they|we|there|this|that)\b|(?:the|an?) \w+ \w+ \w)"
)
_REASON = re.compile(r"\b(?:since|because|which|given that|assuming)\b|, as\b|(?<=\w) \(")
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|over|after|for|per|each|every|on|during|within|across|among|from|all|the|out of) $",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"\b(?:actually|mistake|correction|oops|sorry|i meant?|no,|wait,? no|is wrong|'s wrong)",
    re.IGNORECASE,
)


def find_statements(text: str, start: int, whole: bool) -> list[Marker]:
    """Return the last few places that say `the answer is ...` and go on to give one."""
    return read_cues(_CUE, text, start, lambda cue, rest: _stated_answer(cue, rest, whole))


def read_cues(
    pattern: re.Pattern[str], text: str, start: int, read: Callable[[str, str], str | None]
) -> list[Marker]:
    """Let `read` find an answer after each cue. A cue that only heads the next one is skipped."""
    cues, statements = list(deque(pattern.finditer(text, start), maxlen=_MAX_STATEMENTS)), []
    for cue, following in zip_longest(cues, cues[1:]):
        is_heading = following and _HEADING.fullmatch(text, cue.end(), following.start())
        is_check = _CHECKING.search(text, max(0, cue.start() - 30), cue.start())
        rest = text[cue.end() : cue.end() + _WINDOW]
        if not (is_heading or is_check) and (answer := read(cue[0], rest)):
            stop = re.compile(SENTENCE_END).search(rest, len(rest) - len(rest.lstrip()))
            end = cue.end() + (stop.start() if stop else len(rest))
            statements.append(Marker(cue.start(), end, "statement", answer))
    return statements


def closing_answer(text: str) -> str | None:
    """Return the value that the last sentence with any value is about."""
    passage = tidy(text.rstrip()[-_WINDOW:])
    mentions = find_mentions(passage)
    if not mentions or re.search(r"(?i)\b(?:step|part) $", passage[: mentions[-1].start]):
        return None
    stops = [stop.end() for stop in re.finditer(SENTENCE_END, passage[: mentions[-1].start + 1])]
    start = max((stop for stop in stops if stop <= mentions[-1].start), default=0)
    return _main_value(passage, mentions, [m for m in mentions if m.start >= start])


def _stated_answer(cue: str, rest: str, whole: bool) -> str | None:
    passage, is_final = tidy(rest).lstrip(" \n:"), "final" in cue.lower()
    stop = re.search(rf"{SENTENCE_END}(?! (?:Or|Maybe|Perhaps)\b)", passage)
    sentence = passage[: stop.start()] if stop else passage
    mentions = find_mentions(passage)
    within = [mention for mention in mentions if mention.start < len(sentence)]
    later = mentions[len(within) :]
    if later and _RETRACTION.search(passage, len(sentence), later[-1].start):
        return None
    if whole or not within:
        is_hedged = re.search(r"(?i)\b(?:or|maybe|perhaps)\b", sentence)
        clause = sentence if is_hedged else _COMMENT.split(sentence)[0]
        # With numbers still to come, `the answer is simple` only announces the work.
        return None if later and not whole and WORD.search(clause) else bare(clause)
    if not _LEAD_IN.fullmatch(passage, 0, within[0].start):
        return _main_value(passage, mentions, within) if is_final else None
    if "=" in within[0].text and not is_final and any("=" in mention.text for mention in later):
        return None  # `Answer:` heads a worked solution
    standing = [mention for mention in within if not is_denied(passage, mention)]
    # Words may interrupt a calculation: `9 eggs * 2 = 18`.
    while len(standing) > 1 and re.match(r"(?:\w+ )?[-+*/x] |=|\\times|\\cdot", standing[1].text):
        standing.pop(0)
    return _main_value(passage, mentions, standing[:1]) if standing else None


def _main_value(passage: str, mentions: list[Mention], sentence: list[Mention]) -> str | None:
    """Prefer a bold value, then a result, then one that is not a circumstance (`in 3 days`)."""
    reason = _REASON.search(passage, sentence[0].end)
    end = reason.start() if reason else len(passage)

    def prominence(mention: Mention) -> tuple[int, ...]:
        before = passage[max(0, mention.start - 12) : mention.start]
        is_circumstance = _CIRCUMSTANCE.search(before) and "$" not in mention.text
        signs = (bool(re.search(sign, mention.text)) for sign in (r"[\d\\]", r"\*\*", "="))
        return *signs, not is_circumstance, mention.start

    if not (candidates := [m for m in sentence if m.start <= end and not is_denied(passage, m)]):
        return None
    group = alternatives(passage, mentions, max(candidates, key=prominence), lists=True)
    return " or ".join(mention.answer for mention in group)
