"""Separate a value from the words that follow it."""

import re

NO_UNIT: frozenset[str] = frozenset()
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
MODIFIERS = r"factorial|halves|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|hundredth)s"
_NOT_UNITS = re.compile(
    rf"{MODIFIERS}|and|not|maybe|perhaps|possibly|wrong|incorrect|plus|minus|root|half"
)
_LAST_WORD = re.compile(r"(?:(?<![\\a-zA-Z])([a-zA-Z]{1,30})|(%))(?: ?\^\{?([23])\}?)?$")
_FINISHED_VALUE = re.compile(rf"(?:[\d}})]|\\pi|(?:{'|'.join(SCALES)})s?)$", re.IGNORECASE)
_BASE = re.compile(r"(\d+)_\{?(\d+)\}?")


def measure(word: str) -> str | None:
    """The standard name of a unit of measure or of a scale such as `million`, if this is one."""
    word = word.lower() if len(word) > 1 or word == "L" else word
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
        # A letter is a variable in `2m` and `2/m`, but a unit in `2 m` and `2 km/h`.
        if len(word) == 1 and word != "%" and not re.search(r"(?: |[a-z]/)$", rest):
            break
        if not (name := _unit_name(word)):
            break
        unit.add(name)
        if last[3]:
            unit.add("square" if last[3] == "2" else "cubic")
        value = rest.rstrip(" /")
    if unit <= {"a"} or not _FINISHED_VALUE.search(value):
        return text, NO_UNIT
    return value, frozenset(unit)


def units_agree(first: frozenset[str], second: frozenset[str]) -> bool:
    """A unit may be left out, in whole or in part, but not contradicted."""
    return first <= second or second <= first


def _unit_name(word: str) -> str | None:
    if name := measure(word):
        return None if name in SCALES else name
    word = word.lower()
    if len(word) < 3:  # most likely variables
        return {"a": "a", "of": "of", "in": "inch"}.get(word)
    return None if _NOT_UNITS.fullmatch(word) else word.removesuffix("s")
