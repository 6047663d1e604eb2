"""Find the values that a passage mentions, and which of them are offered as alternatives."""

import re
from dataclasses import dataclass

from cotrain.grading.notation import WORD, bare, split_outside_brackets
from cotrain.grading.numerals import GROUPED_DIGITS, parse_number, parse_quantity
from cotrain.grading.units import MODIFIERS, measure, measures_in, split_unit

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
_VARIABLE = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]\b")
# Before `\approx`, these leave the rounded number as the only answer given.
_UNFINISHED = re.compile(r"[a-z]?|.*\d ?(?:[-+*]|\\times|\\div) ?\d.*")

_FILLER = (
    r"(?:it's|it|that|this|i|the|final|answer|is|be|could|may|also|even|else|just|about|around"
    r"|rather|think|guess|[a-z](?= ?=))"
)
_HEDGE = re.compile(
    r"\b(?:or|maybe|perhaps|possibly|alternatively|otherwise|might|(?:could|may) (?:also )?be)\b"
    rf"(?:[\W_]|\b{_FILLER}\b)*+$",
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

    @property
    def is_number(self) -> bool:
        return parse_quantity(self.answer.rpartition("=")[2].strip()) is not None

    @property
    def is_calculation(self) -> bool:
        return bool(re.search(r"\d", self.text.rpartition("=")[0]))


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

    mentions: list[Mention] = []
    for start, end in spans:
        if not _HAS_VALUE.search(passage, start, end):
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


def result_of(text: str) -> str:
    """The number that a calculation such as `76 - 25 = 51` arrives at. Other text is kept."""
    if len(split_outside_brackets(text, r";|\b(?:or|and)\b|,(?!\d{3})")) > 1:
        return text
    exact, approximately, rounded = text.partition(r"\approx")
    sides = split_outside_brackets(exact, r"(?<![<>!])=")
    if approximately:
        return rounded.strip() if _UNFINISHED.fullmatch(sides[-1]) else sides[-1]
    if len(sides) > 1 and re.fullmatch(r"[-+x] [\d.,]+", sides[0]):
        sides[0] = ""  # the tail of a calculation that a word cut off: `25 blocks - 5 = 20`
    numbers = [side for side in sides if parse_quantity(side) is not None]
    is_contradiction = len({parse_number(side) for side in numbers} - {None}) > 1
    is_equation = len(sides) == 2 and _VARIABLE.search(sides[0].replace(" x ", " * "))
    return numbers[-1] if numbers and not is_contradiction and not is_equation else text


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
        return lists and _in_series(gap, right, passage[right.end :])

    first = last = mentions.index(chosen)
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
    return not (right.is_calculation or re.match(r" *(?!or\b|and\b)[a-z]", rest))


def _restates(left: Mention, right: Mention) -> bool:
    """One amount said twice: `twice 9, or 9 * 2 = 18`, `60 minutes, or 1 hour`, `0.5, or 50%`."""
    if right.is_calculation and not left.is_calculation:
        return True
    if left.is_calculation and "=" in left.answer:
        return True  # an equation and then its solution: `2x = 10, or x = 5`
    units = [measures_in(mention.answer) for mention in (left, right)]
    if all(units):
        return units[0] != units[1]
    first, second = (parse_number(split_unit(mention.answer)[0]) for mention in (left, right))
    if first is None or second is None or not any(unit & {"percent", "cent"} for unit in units):
        return False
    return first == 100 * second if units[0] else second == 100 * first
