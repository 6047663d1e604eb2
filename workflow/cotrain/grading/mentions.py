"""Find the values that a passage mentions, and which of them are offered as alternatives."""

import re
from dataclasses import dataclass

from cotrain.grading.notation import WORD, bare, split_outside_brackets
from cotrain.grading.numerals import GROUPED_DIGITS, parse_number, parse_quantity
from cotrain.grading.units import measure, measures_in, split_unit

SENTENCE_END = r"(?:[.?!][$*]*(?=\s|$)|\n)"

_TOKEN = re.compile(
    rf"(?P<math>\\(?:begin|end)\{{\w+\*?\}}|\\[a-zA-Z]+|\\.|{GROUPED_DIGITS}|\d+|(?<=\d):(?=\d))"
    rf"|(?P<word>(?:\b[A-Za-z]+'[a-z]+|{WORD.pattern}|\b[aAI](?= [a-z]{{2}})|\b[A-Z][a-z]\b))"
    rf"|(?P<stop>{SENTENCE_END}|[:;#—]| - (?=[A-Za-z]{{3}})|(?<=[\d$*]) (?=\())"
    r"|(?P<comma>,)|(?P<open>[(\[{])|(?P<close>[)\]}])|."
)
_NEXT_WORD = re.compile(r"[$* ]*([A-Za-z]+)")
_HAS_VALUE = re.compile(r"\d|\\(?:pi|infty|frac|sqrt)")

_FILLER = (
    r"(?:it|it's|that|this|i|the|final|answer|is|be|could|may|also|even|else|just|about|around"
    r"|rather|think|guess|[a-z](?= ?=))"
)
_HEDGE = re.compile(
    r"\b(?:or|maybe|perhaps|possibly|alternatively|otherwise|might|(?:could|may) (?:also )?be)\b"
    rf"(?:[\W_]|\b{_FILLER}\b)*$",
    re.IGNORECASE,
)
_JOINT = re.compile(r"[$* ]*(?:,? ?and|to|through|plus|minus|times)[$* ]*")
_NEGATED = re.compile(
    r"(?:(?:\bnot|n't|\bnever|\bcannot)(?: (?:be|equal|to|exactly))*|\bthan|\bneither|\bnor"
    r"|\binstead of|\\neq?)[ $*]*$",
    re.IGNORECASE,
)
_WITHDRAWN = re.compile(
    r"[$* ]*(?:or (?:more|less|fewer|so|not)\b(?! \w)|is (?:wrong|incorrect|not the answer))"
)


@dataclass(frozen=True)
class Mention:
    """A run of mathematics in a passage, with the unit of measure that follows it."""

    start: int
    end: int
    text: str

    @property
    def answer(self) -> str:
        return result_of(bare(self.text))


def find_mentions(passage: str) -> list[Mention]:
    """Cut a tidied passage at words and punctuation, and keep the pieces that hold a value."""
    spans, start, depth = [], 0, 0
    for token in _TOKEN.finditer(passage):
        kind = token.lastgroup
        depth += (kind == "open") - (kind == "close")
        if kind in ("word", "stop") or (kind == "comma" and depth <= 0) or depth < 0:
            spans.append((start, token.start()))
            start, depth = token.end(), 0
    spans.append((start, len(passage)))

    mentions = []
    for start, end in spans:
        if not _HAS_VALUE.search(passage, start, end):
            continue
        end = start + len(passage[start:end].rstrip(" ([-"))  # as in `18 (in all)` or `18-year`
        start = end - len(passage[start:end].lstrip())
        while (word := _NEXT_WORD.match(passage, end)) and measure(word[1]):
            end = word.end()
        mentions.append(Mention(start, end, passage[start:end]))
    return mentions


def result_of(text: str) -> str:
    """The number that a calculation such as `76 - 25 = 51` arrives at. Other text is kept."""
    exact, approximately, rounded = text.partition(r"\approx")
    sides = split_outside_brackets(exact, r"(?<![<>!])=")
    if len(split_outside_brackets(text, r", |;|\bor\b|\band\b|,(?!\d{3})")) > 1:
        return text
    if approximately:
        # After a variable or a calculation the rounded number is the answer; else the exact one.
        is_pending = re.fullmatch(r"[a-z]?|.*\d ?(?:[-+*/]|\\times|\\div) ?\d.*", sides[-1])
        return rounded.strip() if is_pending else sides[-1]
    numbers = [side for side in sides if parse_quantity(side) is not None]
    has_variable = re.search(
        r"(?<![\\a-zA-Z])[a-zA-Z]\b", re.sub(r"(?<=\d) ?x ?(?=\d)", "", sides[0])
    )
    values = {parse_number(side) for side in numbers} - {None}
    if len(sides) == 1 or not numbers or len(values) > 1 or (has_variable and len(sides) == 2):
        return text
    return numbers[-1]


def is_denied(passage: str, mention: Mention) -> bool:
    """Whether the passage says that the answer is something other than this value."""
    before = passage[max(0, mention.start - 40) : mention.start]
    return bool(_NEGATED.search(before) or _WITHDRAWN.match(passage, mention.end))


def is_hedge(gap: str) -> bool:
    """Whether the text between two values offers the second as another possibility."""
    return bool(_HEDGE.search(gap[-80:]))


def alternatives(
    passage: str, mentions: list[Mention], chosen: Mention, *, lists: bool
) -> list[Mention]:
    """The chosen value and the neighbours tied to it by a hedge or, with `lists`, in a series."""

    def tied(left: Mention, right: Mention) -> bool:
        gap = passage[left.end : right.start]
        if is_hedge(gap):
            return len(WORD.findall(gap)) <= 8 and not _restates(left, right)
        # A comma before a new clause, as in `on day 3, 18 birds left`, makes no list.
        in_series = gap.strip("$* ") in (",", ";") and not re.match(
            r" *(?!or\b|and\b)[a-z]", passage[right.end :]
        )
        return lists and (bool(_JOINT.fullmatch(gap)) or (in_series and "=" not in right.text[3:]))

    first = last = mentions.index(chosen)
    while first > 0 and tied(mentions[first - 1], mentions[first]):
        first -= 1
    while last + 1 < len(mentions) and tied(mentions[last], mentions[last + 1]):
        last += 1
    return mentions[first : last + 1]


def _restates(left: Mention, right: Mention) -> bool:
    """`120 minutes, or 2 hours` and `0.5, or 50%` each give one amount in two units."""
    units = [measures_in(mention.answer) for mention in (left, right)]
    if all(units):
        return units[0] != units[1]
    first, second = (parse_number(split_unit(mention.answer)[0]) for mention in (left, right))
    if first is None or second is None or not any(unit & {"percent", "cent"} for unit in units):
        return False
    return first == 100 * second if units[0] else second == 100 * first
