"""Decide whether an extracted answer says the same as the gold one.

Numerals, their sums and text are compared in this process, and all else in the worker. A gold
decimal with at least six decimals and six significant digits matches the values that it rounds. An
answer only repeats the question if it holds all numbers, letters, functions and minus signs of one
of its expressions, unless the gold answer has nearly the same ones.
"""

import re
from collections import Counter
from decimal import Decimal
from fractions import Fraction

from cotrain.grading import worker
from cotrain.grading.mentions import find_mentions
from cotrain.grading.notation import GROUPED_DIGITS, VARIABLE, bare, sides_of, split_list, tidy
from cotrain.grading.quantities import is_prose, parse_number, split_unit, units_agree

_NUMERAL = rf"(?:{GROUPED_DIGITS}|\d+)(?:\.\d+)?|\.\d+"
_TOKEN = re.compile(rf"{_NUMERAL}|\\?[^\W\d]+|\S")
_TERM = re.compile(rf"\\(?:frac|times|cdot|div)|({_NUMERAL}|\\[a-zA-Z]+|[-a-zA-Z])")
_CHOICE = re.compile(r"\(([A-Za-z])\)|([A-Z])(?:[.):]|(?= \())")
_POINT = re.compile(r"\A\(((?:[^()]|\([^()]*\))*)\)\Z")
_SET = re.compile(r"\A(?:\w ?(?:=|\\in) ?)?\\\{((?:(?!\\mid|\\\})[^|:])*)\\\}\Z")
_ARGUMENTS = r"_(?:\{[^{}]*\}|\w+)|(?<=[a-zA-Z'])\([^()]*\)"
_NAME = re.compile(rf"(?:[a-z]|[A-Z]+|\\[a-z]+ ?[A-Z]*|\([a-z, ]+\))'*(?:{_ARGUMENTS})*")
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
    point, gold_point = (split_list(_POINT.sub(r"\1", text)) for text in (answer, gold))
    is_point = len(point) == len(gold_point) > len(wanted) and not re.search(r" or |\\\{", answer)
    # Order counts in `x = 1, y = 2` and in a list that repeats itself, but not among roots.
    unknowns = {_split_name(member)[0].split("_")[0] for member in wanted} - {""}
    is_sequence = 1 < len(unknowns) == len(wanted) or len(set(wanted)) < len(wanted)
    if is_sequence or (is_point and not has_range):
        given, wanted = (sorted(p, key=lambda m: _split_name(m)[0]) for p in (point, gold_point))
        return len(given) == len(wanted) and all(map(_same, given, wanted))
    if all(any(_same(one, other) for other in wanted) for one in given):
        return all(any(_same(one, other) for one in given) for other in wanted)
    is_union = bool(has_range) and len(given + wanted) > 2 and parse_number(gold) is None
    return is_union and worker.equivalent(answer, gold)


def repeats_question(answer: str, gold: str, question: str) -> bool:
    """Return whether an answer is the question's own expression, perhaps reordered or padded.

    That is an expression which equals the gold answer, and whose terms all occur in the answer.
    """
    own, wanted = _terms(answer), _terms(gold)
    if own == wanted or wanted in map(_terms, answer.split(" or ")):
        return False
    question = re.sub("|".join(_OPERATORS), lambda word: _OPERATORS[word[0]], tidy(question))
    formulas = [bare(mention.text) for mention in find_mentions(question, values_only=False)]
    is_like_gold = (own - wanted).total() + (wanted - own).total() <= 1
    parts = {part: _terms(part) for whole in formulas for part in (whole, *sides_of(whole)) if part}
    held = (p for p, terms in parts.items() if terms == own or (terms < own and not is_like_gold))
    return any(parts[part] != wanted and matches(part, gold) for part in held)


def _same(answer: str, gold: str) -> bool:
    """Compare two values, each of which may have a name and a unit."""
    (name, given), (gold_name, wanted) = _split_name(answer), _split_name(gold)
    if gold_name and not (_NAME.fullmatch(gold_name) and name in ("", gold_name)):
        is_solved = _NAME.fullmatch(gold_name) and parse_number(wanted) is not None
        return bool(name) and not is_solved and worker.equivalent(answer, gold)
    # `m + n` and `f(2)` name a result, but `17` and `2x` are the left of an unsolved equation.
    left = re.sub(rf"{_ARGUMENTS}|\\[a-z]+ \d+", " ", name)
    is_unsolved = len(set("".join(VARIABLE.findall(left)))) == 1 and re.search(r"\d", left)
    (given, unit), (wanted, gold_unit) = split_unit(given), split_unit(wanted)
    if is_unsolved or parse_number(name) is not None or not units_agree(unit, gold_unit):
        return False
    if (expected := parse_number(wanted)) is not None:
        percent = ("percent" in unit) - ("percent" in gold_unit)
        return _same_number(given, expected, _rounding(wanted, given), percent)
    if given == wanted or _TIME_OR_DATE.fullmatch(wanted):
        return given == wanted
    return worker.equivalent(str(parse_number(given) or given), wanted)


def _same_number(given: str, expected: Fraction, tolerance: Fraction, percent: int) -> bool:
    """Compare with a number. `percent` is 1 if only the answer has a `%`, -1 if only the gold."""
    # Numerals and their sums are common, and not worth the worker's time.
    terms = [parse_number(term) for term in re.split(r"(?<=\d) ?(?=[-+])", given)]
    scale = Fraction(100) ** percent
    if None in terms:
        has_unknown = re.search(rf"(?![ei]\b|ln\b){VARIABLE.pattern}|[:<>]", given)
        is_constant = re.search(r"[\\^*/(!|]", given) and not has_unknown and not is_prose(given)
        return bool(is_constant) and worker.equivalent(given, str(expected * scale), tolerance)
    value = sum(filter(None, terms), Fraction())
    # A number below 1 is a proportion, so `0.25%` is not `1/4`, whereas `10%` may be `10`.
    may_omit_sign = abs(value) >= 1 or (percent < 0 and "." in given)
    readings = [value / scale, *[value] * may_omit_sign]
    return any(abs(reading - expected) <= tolerance for reading in readings)


def _rounding(gold: str, answer: str) -> Fraction:
    """Return how far a value may be from the long decimal that rounds it. Others are exact."""
    if not re.fullmatch(r"-?(?=[0.]*+(?:\.?\d){6})\d*\.\d{6,}(?:[eE][-+]?\d+)?", gold):
        return Fraction()
    noise = abs(Fraction(gold)) / 10**15 * (len(answer) < len(gold))  # of a binary float
    return max(Fraction(10) ** int(Decimal(gold).as_tuple().exponent) / 2, noise)


def _members(text: str) -> list[str]:
    r"""Return what a list or a set holds. `1 \pm x` stands for two members."""
    return [
        member.replace(r"\pm", sign)
        for member in split_list(_SET.sub(r"\1", text) or text)
        for sign in ("+-" if member.count(r"\pm") == 1 else [r"\pm"])
    ]


def _split_name(text: str) -> tuple[str, str]:
    """Split `x = 5` into `x` and `5`. The name is empty if there is none."""
    *names, value = sides_of(text)
    return "".join(names[:1]), value


def _terms(text: str) -> Counter[object]:
    """Count the numbers, letters, functions and minus signs, apart from names and units."""
    members = (re.sub(rf"^(?:{_NAME.pattern}) ?= ?", "", member) for member in split_list(text))
    terms = _TERM.findall(" ".join(split_unit(member)[0] for member in members))
    return Counter(parse_number(term) or term for term in terms if term)


def _words(text: str) -> list[str]:
    choice = _CHOICE.match(text)
    if choice and not re.search(r"^\S|\b(?:or|and|[A-Z])\b|\([a-z]\)", text[choice.end() :]):
        text = choice[1] or choice[2]
    words = [word for word in _TOKEN.findall(text.casefold()) if word not in ".,!()"]
    return words[1:] if len(words) > 1 and words[0] == "the" else words
