"""Decide whether an extracted answer says the same as the gold one."""

import re
from collections import Counter
from decimal import Decimal
from fractions import Fraction

from cotrain.grading import worker
from cotrain.grading.mentions import find_mentions, is_prose, is_unsolved, sides_of
from cotrain.grading.notation import FUNCTIONS, GROUPED_DIGITS, bare, split_list, tidy
from cotrain.grading.numerals import parse_number
from cotrain.grading.units import split_unit, units_agree

_NUMERAL = rf"(?:{GROUPED_DIGITS}|\d+)(?:\.\d+)?|\.\d+"
_TOKEN = re.compile(rf"{_NUMERAL}|\\?[^\W\d]+|\S")
_TERM = re.compile(rf"({_NUMERAL})|\\(?:frac|times|cdot|div)|(\\[a-zA-Z]+|[-a-zA-Z])")
_CHOICE = re.compile(r"(?:\(([A-Za-z])\)|([A-Z])[.):])(?: (?!.*\b(?:or|and|[A-Z])\b)[^()]*)?")
_SET = re.compile(r"\A(?:\w ?(?:=|\\in) ?)?\\\{((?:(?!\\mid|\\\})[^|:])*)\\\}\Z")
_NAME = re.compile(r"(?:[a-zA-Z]|\\[a-z]+ ?[A-Z]*)'*(?:_(?:\{[^{}]*\}|\w+))?(?:\([^()]*\))?|[A-Z]+")
_TIME_OR_DATE = re.compile(r"\d+(?::\d\d|(?:-\d+)+|(?:[/:]\d+){2,})")
_OPERATORS = {" plus ": " + ", " minus ": " - ", " times ": " * ", " divided by ": " / "}


def is_text(gold: str) -> bool:
    """Return whether a gold answer is compared as text: a label, a phrase or a calculation."""
    text = re.sub(r"\\(?:frac|times|cdot|div|sqrt)", "", gold) if "=" in gold else gold
    pattern = r"[A-Z][A-Za-z]*|[a-z]{3,}|\([A-Za-z]\)|\W+|[\W\d]+=[\W\d]+"
    return bool(re.fullmatch(pattern, text)) or is_prose(gold)


def matches(answer: str, gold: str) -> bool:
    """Return whether two bare answers are equal. Alternatives are no hedge if all are right."""
    if _TOKEN.findall(answer) == _TOKEN.findall(gold):
        return True
    if is_text(gold):
        return any(map(str.isalpha, gold)) and _words(answer) == _words(gold)
    given, wanted = _members(answer), _members(gold)
    has_range = re.search(r"[<>]|\\(?:[lg]eq?|cup)(?![a-z])", answer + " " + gold)
    is_point = gold[0] == "(" and len(given) > len(wanted) == 1 and " or " not in answer
    is_solution = len({_split_name(member)[0] for member in wanted} - {""}) == len(wanted) > 1
    if is_solution or (is_point and not has_range and r"\{" not in answer):
        given, wanted = _coordinates(answer), _coordinates(gold)
        return len(given) == len(wanted) and all(map(_same, given, wanted))
    if all(any(_same(one, other) for other in wanted) for one in given):
        return all(any(_same(one, other) for one in given) for other in wanted)
    is_union = bool(has_range) and len(given + wanted) > 2 and parse_number(gold) is None
    return is_union and worker.equivalent(answer, gold)


def repeats_question(answer: str, gold: str, question: str) -> bool:
    """Return whether an answer is the question's own expression, perhaps reordered or padded.

    It is if it holds all terms of an expression that equals the gold answer, and is more like
    that expression than like the gold answer.
    """
    own, wanted = _terms(answer), _terms(gold)
    if own == wanted or wanted in map(_terms, answer.split(" or ")):
        return False
    question = re.sub("|".join(_OPERATORS), lambda word: _OPERATORS[word[0]], tidy(question))
    formulas = [bare(mention.text) for mention in find_mentions(question, values_only=False)]
    to_gold = (own - wanted).total() + (wanted - own).total()
    return any(
        (terms := _terms(part)) <= own and (own - terms).total() < to_gold and matches(part, gold)
        for formula in formulas
        for part in filter(None, dict.fromkeys([formula, *sides_of(formula)]))
    )


def _same(answer: str, gold: str) -> bool:
    """Compare two values, each of which may have a name and a unit."""
    (name, given), (gold_name, wanted) = _split_name(answer), _split_name(gold)
    if gold_name and not (_NAME.fullmatch(gold_name) and name in ("", gold_name)):
        is_solved = _NAME.fullmatch(gold_name) and parse_number(wanted) is not None
        return bool(name) and not is_solved and _equivalent(answer, gold)
    (given, unit), (wanted, gold_unit) = split_unit(given), split_unit(wanted)
    if is_unsolved(name) or not units_agree(unit, gold_unit):
        return False
    if (expected := parse_number(wanted)) is None:
        return given == wanted or (not _TIME_OR_DATE.fullmatch(wanted) and _equivalent(given, wanted))
    tolerance = _rounding(wanted, given)
    if (value := _sum(given)) is None:
        rest = re.sub(rf"\\[a-zA-Z]+|{FUNCTIONS}|[ei]", r"\\", given)
        is_constant = re.search(r"[\\^*/(!|]", rest) and not re.search(r"[^\W\d_]|[:<>]", rest)
        return bool(is_constant) and _equivalent(given, wanted, tolerance)
    percent = ("percent" in unit) - ("percent" in gold_unit)
    # A number below 1 is a proportion, so `0.25%` is not `1/4`, whereas `10%` may be `10`.
    sign_is_left_out = abs(value) >= 1 or (percent < 0 and given == wanted)
    readings = [value / Fraction(100) ** percent, *[value] * sign_is_left_out]
    return any(abs(reading - expected) <= tolerance for reading in readings)


def _sum(text: str) -> Fraction | None:
    """Return the value of a numeral or a sum of numerals, which is not worth the worker's time."""
    terms = [parse_number(term.strip()) for term in re.split(r"(?<=\d) ?(?=[-+])", text)]
    return None if None in terms else sum(filter(None, terms), Fraction())


def _rounding(gold: str, answer: str) -> Fraction:
    """Return how far a value can be from a long decimal that rounds it. Other numerals are exact."""
    if not re.fullmatch(r"-?(?=[0.]*+(?:\.?\d){6})\d*\.\d{6,}(?:[eE][-+]?\d+)?", gold):
        return Fraction()
    noise = abs(Fraction(gold)) / 10**15 if len(answer) < len(gold) else 0  # of a binary float
    return max(Fraction(10) ** int(Decimal(gold).as_tuple().exponent) / 2, Fraction(noise))


def _equivalent(answer: str, gold: str, tolerance: Fraction | None = None) -> bool:
    def formula(text: str) -> str:
        if (number := parse_number(text)) is not None:
            return str(number)
        return re.sub(rf"\A{GROUPED_DIGITS}", lambda digits: digits[0].replace(",", ""), text)

    return worker.equivalent(formula(answer), formula(gold), tolerance)


def _members(text: str) -> list[str]:
    r"""Return what a list or a set holds. `1 \pm x` stands for two members."""
    return [
        member.replace(r"\pm", sign)
        for member in split_list(_SET.sub(r"\1", text) or text)
        for sign in ("+-" if member.count(r"\pm") == 1 else [r"\pm"])
    ]


def _coordinates(text: str) -> list[str]:
    """Return the values of `(1, 2)` or `y = 2, x = 1`, in order."""
    members = split_list(text)
    if len(members) == 1 and text[:1] + text[-1:] == "()":
        members = split_list(text[1:-1])
    return sorted(members, key=lambda member: _split_name(member)[0])


def _split_name(text: str) -> tuple[str, str]:
    """Split `x = 5` into `x` and `5`. The name is empty if there is none."""
    *names, value = sides_of(text)
    return "".join(names[:1]), value


def _terms(text: str) -> Counter[object]:
    """Count the numbers, letters, functions and minus signs, apart from names and units."""
    values = (
        split_unit(value if _NAME.fullmatch(name) else member)[0]
        for member in split_list(text)
        for name, value in [_split_name(member)]
    )
    terms = _TERM.findall(" ".join(values))
    return Counter(
        parse_number(number) if number else other for number, other in terms if number or other
    )


def _words(text: str) -> list[str]:
    if choice := _CHOICE.fullmatch(text):
        text = choice[1] or choice[2]
    words = [word for word in _TOKEN.findall(text.casefold()) if word not in ".,!()"]
    return words[1:] if len(words) > 1 and words[0] == "the" else words
