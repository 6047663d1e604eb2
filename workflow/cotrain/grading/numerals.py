"""Read written numbers as exact fractions."""

import re
from fractions import Fraction

from cotrain.grading.notation import MAX_ANSWER_CHARS
from cotrain.grading.units import SCALES, split_unit

GROUPED_DIGITS = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)"
_DECIMAL = rf"(?:(?:{GROUPED_DIGITS}|[1-9]\d{{0,2}}(?: \d{{3}})+|\d+)(?:\.\d+)?|\.\d+)"
_SIGNED = rf"-?{_DECIMAL}"
_PLAIN = re.compile(
    # The exponent is short so that `1e999999999` is never expanded.
    rf"({_DECIMAL})(?:[eE]([-+]?\d{{1,3}})| ?(?:\\times|\\cdot|\*|x) ?10\^\{{?(-?\d{{1,3}})\}}?)?"
)
_FRACTION = re.compile(
    rf"(?:(\d+)(?: | ?(?=\\)))?"
    rf"(?:({_SIGNED}) ?/ ?({_SIGNED})"
    rf"|\\frac ?(?:\{{ ?({_SIGNED}) ?\}}|(\d)) ?(?:\{{ ?({_SIGNED}) ?\}}|(\d)))"
)
_REPEATING = re.compile(r"(\d*)\.(\d*)\\overline\{(\d+)\}")
_PARTS = re.compile(rf"([-+]?) ?(.+?)(?: ?({'|'.join(SCALES)})s?)?", re.IGNORECASE)


def parse_number(text: str) -> Fraction | None:
    """The value of a numeral, or None for anything else, arithmetic still to be done included."""
    if len(text) > MAX_ANSWER_CHARS or not (parts := _PARTS.fullmatch(text)):
        return None
    sign, digits, scale = parts.groups()
    if (value := _magnitude(digits)) is None:
        return None
    if scale:
        value *= 10 ** SCALES[scale.lower()]
    return -value if sign == "-" else value


def parse_quantity(text: str) -> Fraction | None:
    """The value of a numeral that may have a unit."""
    return parse_number(split_unit(text)[0])


def _magnitude(text: str) -> Fraction | None:
    if plain := _PLAIN.fullmatch(text):
        return _decimal(plain[1]) * Fraction(10) ** int(plain[2] or plain[3] or 0)
    if repeating := _REPEATING.fullmatch(text):
        whole, fixed, period = repeating.groups()
        tail = Fraction(int(period), 10 ** len(period) - 1)
        return (int(whole + fixed or 0) + tail) / 10 ** len(fixed)
    if fraction := _FRACTION.fullmatch(text):
        top, bottom = (_decimal(part) for part in fraction.groups()[1:] if part)
        # `36/2` is a division still to be done, which a model can copy from the question.
        if bottom == 0 or (top % bottom == 0 and bottom != 1):
            return None
        if fraction[1] and not 0 < top < bottom:
            return None
        return int(fraction[1] or 0) + top / bottom
    return None


def _decimal(text: str) -> Fraction:
    return Fraction(text.replace(",", "").replace(" ", ""))
