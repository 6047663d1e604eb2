"""Read written numbers as exact fractions."""

import re
from fractions import Fraction

from cotrain.grading.notation import GROUPED_DIGITS, MAX_ANSWER_CHARS
from cotrain.grading.units import SCALES, split_unit

_DECIMAL = rf"(?:(?:{GROUPED_DIGITS}|[1-9]\d{{0,2}}(?: \d{{3}})+|\d+)(?:\.\d+)?|\.\d+)"
_PLAIN = re.compile(
    # The exponent is short so that `1e999999999` is never expanded.
    rf"({_DECIMAL})(?:[eE]([-+]?\d{{1,3}})| ?(?:\\times|\\cdot|\*|x) ?10\^\{{?(-?\d{{1,3}})\}}?)?"
)
_TERM = rf" ?(-?{_DECIMAL}) ?"
_FRACTION = re.compile(
    rf"(?:(\d+)(?: |(?=\\)))?(?:{_TERM}/{_TERM}|\\frac\{{{_TERM}\}}\{{{_TERM}\}})"
)
_REPEATING = re.compile(r"(\d*)\.(\d*)\\overline\{(\d+)\}")
_PARTS = re.compile(rf"([-+]?) ?(.+?)(?: ?({'|'.join(SCALES)})s?)?", re.IGNORECASE)


def parse_number(text: str) -> Fraction | None:
    """Return the value of a numeral, or None for anything else."""
    parts = _PARTS.fullmatch(text) if len(text) <= MAX_ANSWER_CHARS else None
    if not parts or (value := _magnitude(parts[2])) is None:
        return None
    value *= 10 ** SCALES[parts[3].lower()] if parts[3] else 1
    return -value if parts[1] == "-" else value


def parse_quantity(text: str) -> Fraction | None:
    """Return the value of a numeral that may have a unit."""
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
        if bottom and (not fraction[1] or 0 < top < bottom):
            return int(fraction[1] or 0) + top / bottom
    return None


def _decimal(text: str) -> Fraction:
    return Fraction(text.replace(",", "").replace(" ", ""))
