"""Find the values that a passage mentions, and which of them are offered as alternatives."""

import re
from typing import NamedTuple

from cotrain.grading.notation import GROUPED_DIGITS, WORD, bare
from cotrain.grading.quantities import MODIFIERS, measure, parse_quantity, result_of

SENTENCE_END = r"(?:[.?!][$*]*(?=\s|$)|\n)"

_TOKEN = re.compile(
    rf"(?P<math>\\(?:begin|end)\{{\w+\*?\}}|\\[a-zA-Z]+|\\.|{GROUPED_DIGITS}|\d+|(?<=\d):(?=\d))"
    rf"|(?P<word>(?:\b[A-Za-z]+'[a-z]+|{WORD.pattern}|\b[aAI](?= [a-z]{{2}})|\b[A-Z][a-z]\b))"
    rf"|(?P<stop>{SENTENCE_END}|[:;#—]|(?<=\n) ?[-*] | - (?=[A-Za-z]{{3}})"
    r"|(?<=[\d$*]) (?=\())"
    r"|(?P<comma>,)|(?P<open>[(\[{])|(?P<close>[)\]}])|."
)
_NEXT_WORD = re.compile(r"[$* ]*([A-Za-z]+)")
_HAS_VALUE = re.compile(r"\d|\\(?:pi|infty|frac|sqrt)")
_FILLER = (
    r"(?:it's|it|that|this|i|the|final|answer|is|be|could|may|also|even|else|just|about|around"
    r"|rather|think|guess|[a-z](?= ?=))"
)
_HEDGE = re.compile(
    r"\b(?:or|maybe|perhaps|possibly|alternatively|otherwise|might|(?:could|may) (?:also )?be)\b"
    rf"(?:[\W_]|\b{_FILLER}\b)*+$",
    re.IGNORECASE,
)
_CALCULATION = re.compile(r"\d.*=")
_JOINT = re.compile(r"[$* ]*(?:,? ?and|to|through|plus|minus|times)[$* ]*")
_NEGATED = re.compile(
    r"(?:(?:\bnot|n't|\bnever|\bcannot)(?: (?:be|equal|to|exactly))*|\bthan|\bneither|\bnor"
    r"|\binstead of|\bis [a-z]+ or|\\neq?)[ $*]*$",
    re.IGNORECASE,
)
_WITHDRAWN = re.compile(
    r"[$* ]*(?:or (?:(?:more|less|fewer|so|not)\b(?! \w)|[a-z]{2,}(?:[.!\n]| *$))"
    r"|is (?:wrong|incorrect|not the answer))"
)


class Mention(NamedTuple):
    """A run of mathematics in a passage, with the unit of measure that follows it."""

    start: int
    end: int
    text: str

    @property
    def answer(self) -> str:
        return result_of(bare(self.text))


def find_mentions(passage: str, *, values_only: bool = True) -> list[Mention]:
    """Cut a tidied passage at words and punctuation, and return the mathematics between them."""
    spans, start, depth = [], 0, 0
    for token in _TOKEN.finditer(passage):
        kind = token.lastgroup
        depth += (kind == "open") - (kind == "close")
        if kind in ("word", "stop") or (kind == "comma" and depth <= 0) or depth < 0:
            spans.append((start, token.start()))
            start, depth = token.end(), 0
    spans.append((start, len(passage)))

    mentions: list[Mention] = []
    for start, end in spans:
        gap = passage[mentions[-1].end : start] if mentions else ""
        is_offered = gap.strip("$*, ") == "or" or passage.startswith("or ", end)  # `k or 9`
        wanted = _HAS_VALUE if values_only and not is_offered else re.compile(r"\w")
        if not wanted.search(passage, start, end):
            continue
        end = start + len(passage[start:end].rstrip(" ([-"))  # as in `18 (in all)` or `18-year`
        start = end - len(passage[start:end].lstrip())
        while (word := _NEXT_WORD.match(passage, end)) and (
            measure(word[1]) or re.fullmatch(MODIFIERS, word[1])
        ):
            end = word.end()
        if mentions and passage[mentions[-1].end : start] == " " and passage[start].isdigit():
            start = mentions.pop().start  # `2 hours 30 minutes` is one amount
        mentions.append(Mention(start, end, passage[start:end]))
    return mentions


def is_denied(passage: str, mention: Mention) -> bool:
    """Return whether the passage says that the answer is something other than this value."""
    before = passage[max(0, mention.start - 40) : mention.start]
    return bool(_NEGATED.search(before) or _WITHDRAWN.match(passage, mention.end))


def is_hedge(gap: str) -> bool:
    """Return whether the text between two values offers the second as another possibility."""
    return bool(_HEDGE.search(gap[-80:]))


def alternatives(passage: str, mentions: list[Mention], one: Mention, lists: bool) -> list[Mention]:
    """Return a value and the neighbours tied to it by a hedge or, with `lists`, in a series."""

    def tied(left: Mention, right: Mention) -> bool:
        gap = passage[left.end : right.start]
        if is_hedge(gap):
            return len(WORD.findall(gap)) <= 8 and not _restates(left, right)
        return lists and _in_series(gap, right, passage[right.end :])

    first = last = mentions.index(one)
    while first > 0 and tied(mentions[first - 1], mentions[first]):
        first -= 1
    while last + 1 < len(mentions) and tied(mentions[last], mentions[last + 1]):
        last += 1
    return mentions[first : last + 1]


def _in_series(gap: str, right: Mention, rest: str) -> bool:
    if (noun := _NEXT_WORD.match(rest)) and gap.startswith(noun[0]) and noun[1] != "and":
        gap, rest = gap.removeprefix(noun[0]), ""  # `17 eggs, 18 eggs`
    if gap.strip("$* ") not in (",", ";"):
        return bool(_JOINT.fullmatch(gap))
    # A comma before a new clause, as in `on day 3, 18 birds left`, makes no list.
    return not (_CALCULATION.search(right.text) or re.match(r" *(?!or\b|and\b)[a-z]", rest))


def _restates(left: Mention, right: Mention) -> bool:
    """Return whether one amount is said twice: `twice 9, or 9 * 2 = 18`, `0.5, or 50%`."""
    if "=" in left.answer if _CALCULATION.search(left.text) else _CALCULATION.search(right.text):
        return True  # also an equation and then its solution: `2x = 10, or x = 5`
    one, other = ({*map(measure, re.findall(r"\w+|\S", m.answer))} - {None} for m in (left, right))
    if (one and other) or not (one | other) & {"percent", "cent"}:
        return bool(one and other) and one != other
    first, second = parse_quantity(left.answer), parse_quantity(right.answer)
    return bool(first and second and (first / second if one else second / first) == 100)
