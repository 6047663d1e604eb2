"""Read an answer out of ordinary sentences."""

import re
from collections import deque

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
_REASON = re.compile(r"\b(?:since|because|which|given that|assuming)\b|, as\b|(?<=\w) \(")
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|over|after|for|per|each|every|on|during|within|across|among|from|all|the|out of) $",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"\b(?:actually|mistake|correction|oops|sorry|i meant?|no,|wait,? no|is wrong|'s wrong)",
    re.IGNORECASE,
)


def find_statements(text: str, start: int = 0) -> list[Marker]:
    """The last few places that say `the answer is ...` and go on to give one."""
    statements = []
    for cue in deque(_CUE.finditer(text, start), maxlen=_MAX_STATEMENTS):
        if _CHECKING.search(text[max(0, cue.start() - 30) : cue.start()]):
            continue
        rest = text[cue.end() : cue.end() + _WINDOW]
        if answer := _stated_answer(tidy(rest).lstrip(" \n:"), "final" in cue[0].lower()):
            opening = len(rest) - len(rest.lstrip())
            stop = re.compile(SENTENCE_END).search(rest, opening)
            end = cue.end() + (stop.start() if stop else len(rest))
            statements.append(Marker(cue.start(), end, "statement", answer))
    return statements


def closing_answer(text: str) -> str | None:
    """The value that the last sentence with any value is about."""
    passage = tidy(text.rstrip()[-_WINDOW:])
    if not (mentions := find_mentions(passage)):
        return None
    stops = [stop.end() for stop in re.finditer(SENTENCE_END, passage[: mentions[-1].start + 1])]
    start = max((stop for stop in stops if stop <= mentions[-1].start), default=0)
    if re.search(r"\b(?:step|part) $", passage[: mentions[-1].start], re.IGNORECASE):
        return None
    return _main_value(passage, mentions, [m for m in mentions if m.start >= start])


def _stated_answer(passage: str, is_final: bool) -> str | None:
    stop = re.search(SENTENCE_END, passage)
    sentence = passage[: stop.start()] if stop else passage
    mentions = find_mentions(passage)
    within = [mention for mention in mentions if mention.start < len(sentence)]
    later = mentions[len(within) :]
    if later and _RETRACTION.search(passage, len(sentence), later[-1].start):
        return None
    if not within:
        clause = _REASON.split(sentence)[0]
        clause = clause if re.search(r"\b(?:or|maybe|perhaps)\b", clause) else clause.split(", ")[0]
        # With numbers still to come, `the answer is simple` only announces the work.
        is_short = len(WORD.findall(clause)) <= 4 and re.search(r"\w", clause)
        return bare(clause) if is_short and not (later and WORD.search(clause)) else None
    if not _LEAD_IN.fullmatch(passage, 0, within[0].start):
        return _main_value(passage, mentions, within) if is_final else None
    if "=" in within[0].text and not is_final and any("=" in mention.text for mention in later):
        return None  # `Answer:` heads a worked solution
    standing = [mention for mention in within if not is_denied(passage, mention)]
    # Words may interrupt a calculation: `9 eggs * 2 = 18`.
    while len(standing) > 1 and re.match(r"[-+*/x] |=|\\times|\\cdot", standing[1].text):
        standing.pop(0)
    return _with_alternatives(passage, mentions, standing[0]) if standing else None


def _main_value(passage: str, mentions: list[Mention], sentence: list[Mention]) -> str | None:
    """Prefer a bold value, then a result, then one that is not a circumstance (`in 3 days`)."""
    reason = _REASON.search(passage, sentence[0].end)
    candidates = [
        mention
        for mention in sentence
        if not is_denied(passage, mention) and not (reason and mention.start > reason.start())
    ]
    if not candidates:
        return None

    def prominence(mention: Mention) -> tuple[bool, bool, bool, int]:
        before = passage[max(0, mention.start - 12) : mention.start]
        is_circumstance = _CIRCUMSTANCE.search(before) and "$" not in mention.text
        return "**" in mention.text, "=" in mention.text, not is_circumstance, mention.start

    return _with_alternatives(passage, mentions, max(candidates, key=prominence))


def _with_alternatives(passage: str, mentions: list[Mention], chosen: Mention) -> str:
    group = alternatives(passage, mentions, chosen, lists=True)
    return " or ".join(mention.answer for mention in group)
