"""Find the values that a passage mentions, and which of them are offered as alternatives."""

import re
from dataclasses import dataclass

from cotrain.grading.notation import (
    GROUPED_DIGITS,
    VARIABLE,
    WORD,
    bare,
    split_list,
    split_outside_brackets,
)
from cotrain.grading.numerals import parse_number, parse_quantity
from cotrain.grading.units import MODIFIERS, measure, split_unit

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
        is_offered = passage.endswith(" or", 0, start) or passage.startswith("or ", end)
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


def is_prose(text: str) -> bool:
    """Return whether a bare answer has any word besides units and a list's conjunctions."""
    return any(WORD.search(split_unit(member)[0]) for member in split_list(text))


def sides_of(text: str) -> list[str]:
    return split_outside_brackets(text, r"(?<![<>!])=")


def is_unsolved(left: str) -> bool:
    """Return whether the left of an equation is `17` or `2x`, and no name such as `m + n`."""
    left = re.sub(r"_(?:\{[^{}]*\}|\w+)|(?<=[a-zA-Z])\([^()]*\)|(?<=\d) x (?=\d)", " ", left)
    has_one_unknown = len(set("".join(VARIABLE.findall(left)))) == 1 and re.search(r"\d", left)
    return bool(has_one_unknown) or parse_number(left) is not None


def result_of(text: str) -> str:
    """Return the number that a calculation such as `76 - 25 = 51` arrives at, or else the text."""
    if not re.search(r"=|\\approx", text) or len(split_list(text)) > 1:
        return text
    exact, approximately, rounded = text.partition(r"\approx")
    sides = sides_of(exact)
    if approximately:
        return rounded.strip() if _UNFINISHED.fullmatch(sides[-1]) else sides[-1]
    numbers = [side for side in sides if parse_quantity(side) is not None]
    is_contradiction = len({parse_number(side) for side in numbers} - {None}) > 1
    is_equation = len(sides) == 2 and VARIABLE.search(re.sub(r"(?:^| )x ", " * ", sides[0]))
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
    first, second = (parse_quantity(mention.answer) for mention in (left, right))
    one, other = (
        set(map(measure, re.findall(r"\w+|[%°]", m.text))) - {None} for m in (left, right)
    )
    if one and other:
        return one != other
    if first is None or second is None or not (one | other) & {"percent", "cent"}:
        return False
    return first == 100 * second if one else second == 100 * first
