"""Separate a value from the words that follow it."""

import re

SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}

_SPELLINGS = (
    "percent % pct, degree deg, radian rad, dollar usd, cent, euro, square sq, cubic, am, pm, "
    "millimeter millimetre mm, centimeter centimetre cm, meter metre m, kilometer kilometre km, "
    "inch inches, foot feet ft, yard yd, mile mi, mph, milligram mg, gram g, kilogram kg, "
    "ounce oz, pound lb lbs, ton, milliliter millilitre ml, liter litre l, gallon gal, cup, dozen, "
    "second s, minute min, hour hr h, day, week, month, year yr"
)
_MEASURES = {name: names.split()[0] for names in _SPELLINGS.split(", ") for name in names.split()}

# These change or withdraw the number before them, so they cannot be dropped like a unit.
_NOT_UNITS = re.compile(
    r"and|not|maybe|perhaps|possibly|wrong|incorrect|plus|minus|negative|squared|cubed|factorial"
    r"|root|half|halves|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|hundredth)s"
)
_LAST_WORD = re.compile(r"(?:(?<![\\a-zA-Z])([a-zA-Z]{1,30})|(%))(?: ?\^\{?([23])\}?)?$")
_BASE = re.compile(r"(\d+)_\{?(\d+)\}?")


def measure(word: str) -> str | None:
    """The standard name of a unit of measure or of a scale such as `million`, if this is one."""
    word = word.lower()
    singular = word.removesuffix("s") if len(word) > 2 else word
    return singular if singular in SCALES else _MEASURES.get(word, _MEASURES.get(singular))


def measures_in(text: str) -> set[str]:
    """Every unit of measure that the text names."""
    return {name for word in re.findall(r"(?<!\\)\b[a-zA-Z]+|%", text) if (name := measure(word))}


def split_unit(text: str) -> tuple[str, frozenset[str]]:
    """`5 square cm` as `5` and its unit words. Text without a unit comes back whole."""
    if numeral := _BASE.fullmatch(text):
        return numeral[1], frozenset({f"base {numeral[2]}"})
    value, unit = text, set()
    while last := _LAST_WORD.search(value):
        word, rest = last[1] or last[2], value[: last.start()]
        name = measure(word)
        is_variable = word.isalpha() and len(word) == 1 and not rest.endswith((" ", "/"))
        if name in SCALES or is_variable or _NOT_UNITS.fullmatch(word.lower()):
            break
        if not name and len(word) < 3 and word not in ("a", "in", "of"):
            break
        unit.add(name or word.lower().removesuffix("s"))
        if last[3]:
            unit.add("square" if last[3] == "2" else "cubic")
        value = rest.rstrip(" /")
    # A unit follows a finished value: the `m` of `2 + m` and the `a` of `2 a` are variables.
    finished = re.search(r"(?:[\d})]|\\pi|illions?|thousand|hundred)$", value)
    if (
        not finished
        or unit <= {"a", "of"}
        or re.match(r" ?/", text[len(value) :])
        and (not unit & {"hour", "day", "week", "month", "year"})
    ):
        return text, frozenset()
    return value, frozenset("inch" if word == "in" else word for word in unit)


def units_agree(first: frozenset[str], second: frozenset[str]) -> bool:
    """A unit may be left out, in whole or in part, but not contradicted."""
    return first <= second or second <= first
