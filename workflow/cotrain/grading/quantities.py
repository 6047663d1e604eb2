"""Read a quantity: its numeral as an exact fraction, its unit, and the calculation before it."""

import re
from fractions import Fraction

from cotrain.grading.notation import GROUPED_DIGITS, VARIABLE, WORD, sides_of, split_list

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
# These change or withdraw the number before them, so they cannot be dropped like a unit.
MODIFIERS = r"factorial|halves|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|hundredth)s"

_SPELLINGS = (
    "percent % pct, degree deg °, radian rad, dollar usd, cent, euro, square sq, cubic cu, am, pm, "
    "millimeter millimetre mm, centimeter centimetre cm, meter metre m, kilometer kilometre km, "
    "inch inches, foot feet ft, yard yd, mile mi, mph, kph, rpm, ppm, milligram mg, gram g, "
    "kilogram kg, ounce oz, pound lb, ton, milliliter millilitre ml, liter litre l L, gallon gal, "
    "cup, tsp, tbsp, pc, dozen, second sec s, minute min, hour hr h, day, week, month, year yr, "
    r"volt V, ampere amp A, watt W, joule J, newton N, kelvin K, hertz Hz, pascal Pa, ohm \Omega, "
    "celsius coulomb C, fahrenheit farad F, tesla T, mole mol, angstrom Å"
)
_MEASURES = {name: names.split()[0] for names in _SPELLINGS.split(", ") for name in names.split()}
_SI_SYMBOL = re.compile(r"(?:[GMkcdmnp]|\\mu)?(?:[mgsAVWJNCFHLMB]|Hz|Pa|eV|W[hb]|mol|cal|\\Omega)")
_NOT_UNITS = re.compile(
    rf"{MODIFIERS}|and|not|maybe|perhaps|possibly|wrong|incorrect|plus|minus|root|half"
)
_LAST_WORD = re.compile(
    r"((?:\\mu ?|[kM] ?(?=\\))?(?:\\Omega|(?<![\\a-zA-Z])[a-zA-Z]{1,30})|[%°Å])"
    r"(?: ?\^\{?-?([1-4])\}?)?\.?$"
)
_SCALE = f"({'|'.join(_SCALES)})s?"
_DECIMAL = rf"((?:{GROUPED_DIGITS}|[1-9]\d{{0,2}}(?: \d{{3}})+|\d+)(?:\.\d+)?|\.\d+)"
# The exponent is short so that `1e999999999` is never expanded.
_PLAIN = rf"{_DECIMAL}(?:(?:[eE]| ?(?:\\times|\\cdot|\*|x) ?10\^\{{?)([-+]?\d{{1,3}})\}}?)?"
_FRACTION = r"(?:(\d+)(?: |(?=\\)))?(?:([^/{}]+)/([^/{}]+)|\\frac\{([^/{}]+)\}\{([^/{}]+)\})"
# Before `\approx`, these leave the rounded number as the only answer given.
_UNFINISHED = re.compile(r"[a-z]?|.*\d ?(?:[-+*]|\\times|\\div) ?\d.*")


def parse_number(text: str) -> Fraction | None:
    """Return the value of a numeral, or None for anything else."""
    parts = re.fullmatch(rf"(?ai)([-+]?) ?(.{{1,1000}}?)(?: ?{_SCALE})?", text.strip())
    if not parts or (value := _magnitude(parts[2])) is None:
        return None
    value *= 10 ** _SCALES[parts[3].lower()] if parts[3] else 1
    return -value if parts[1] == "-" else value


def parse_quantity(text: str) -> Fraction | None:
    """Return the value of a numeral that may have a unit."""
    return parse_number(split_unit(text)[0])


def is_prose(text: str) -> bool:
    """Return whether a bare answer has any word besides units and a list's conjunctions."""
    values = " ".join(split_unit(member)[0] for member in split_list(text))
    return bool(set(WORD.findall(values)) - {"or", "and"})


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
    is_equation = len(sides) == 2 and VARIABLE.search(re.sub(r"x ?(?=[\d.])", "", sides[0]))
    return numbers[-1] if numbers and not is_contradiction and not is_equation else text


def measure(word: str) -> str | None:
    """Return the standard name of a unit of measure or of a scale such as `million`."""
    if word in _MEASURES or len(word) == 1:
        return _MEASURES.get(word)
    singular = word.lower().removesuffix("s") if len(word) > 2 else word.lower()
    return singular if singular in _SCALES else _MEASURES.get(word.lower(), _MEASURES.get(singular))


def split_unit(text: str) -> tuple[str, set[str]]:
    """Split `5 square cm` into `5` and its unit's words. Text without a unit comes back whole."""
    if numeral := re.fullmatch(r"(\d+)_\{?(\d+)\}?", text):
        return numeral[1], {f"base {numeral[2]}"}
    if text.startswith("$"):
        return text[1:], {"$"}
    value, unit, may_be_factor = re.sub(r"[ /]\(([^()\d]{3,})\)$", r" \1", text), set(), False
    while last := _LAST_WORD.search(value):
        word, rest = last[1].replace(" ", ""), value[: last.start()]
        # Letters are variables in `2m`, `2/m` and `2pqr`, but a unit in `2 m`, `2 km/h` and `2km`.
        is_apart = not word.isalpha() or re.search(r"(?:[ °]|[a-z]/|[A-Z] ?/)$", rest)
        if not (name := _unit_name(word)) or not (is_apart or (len(word) > 1 and measure(word))):
            break
        unit |= {name, *{"2": ["square"], "3": ["cubic"]}.get(last[2], [])}
        may_be_factor |= word.isalpha() and (len(word) < 3 or not measure(word))
        value = re.sub(r"(?:[ /]|\\cdot)+$", "", rest)
    is_formula = may_be_factor and VARIABLE.search(re.sub(r".*=|e-?\d|x ?10", "", value))
    is_argument = "degree" in unit and re.search(r"(?:sin|cos|tan|cot|sec|csc)[^=]*$", value)
    is_complete = re.search(rf"(?i)(?:[\d}})]|\\pi|{_SCALE})$", value)
    has_unit = is_complete and unit - {"a"} and not is_formula and not is_argument
    return (value, unit) if has_unit else (text, set())


def units_agree(first: set[str], second: set[str]) -> bool:
    """Return whether neither unit contradicts the other. Any part of one may be left out."""
    if "$" in (both := first | second):
        return bool(both & {"dollar", "euro", "pound"}) or not both & _MEASURES.keys()
    return first <= second or second <= first


def _magnitude(text: str) -> Fraction | None:
    if plain := re.fullmatch(_PLAIN, text):
        return Fraction(re.sub("[, ]", "", plain[1])) * Fraction(10) ** int(plain[2] or 0)
    if repeating := re.fullmatch(r"(\d*)\.(\d*)\\overline\{(\d+)\}", text):
        whole, fixed, period = repeating.groups()
        tail = Fraction(int(period), 10 ** len(period) - 1)
        return (int(whole + fixed or 0) + tail) / 10 ** len(fixed)
    if fraction := re.fullmatch(_FRACTION, text):
        top, bottom = (parse_number(part) for part in fraction.groups()[1:] if part)
        if top is not None and bottom and (not fraction[1] or 0 < top < bottom):
            return int(fraction[1] or 0) + top / bottom
    return None


def _unit_name(word: str) -> str | None:
    if name := measure(word):
        return None if name in _SCALES else name
    if _SI_SYMBOL.fullmatch(word):
        return word
    if len(word) < 3:  # most likely variables
        return {"a": "a", "of": "of", "in": "inch"}.get(word.lower())
    is_noun = WORD.fullmatch(word) and not _NOT_UNITS.fullmatch(word.lower())
    return word.lower().removesuffix("s") if is_noun else None
