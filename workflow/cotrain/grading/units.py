"""Separate a value from the unit that follows it."""

import re

from cotrain.grading.notation import TRIGONOMETRY, VARIABLE, WORD

SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
# These change or withdraw the number before them, so they cannot be dropped like a unit.
MODIFIERS = r"factorial|halves|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|hundredth)s"

_SPELLINGS = (
    "percent % pct, degree deg °, radian rad, dollar usd, cent, euro, square sq, cubic cu, am, pm, "
    "millimeter millimetre mm, centimeter centimetre cm, meter metre m, kilometer kilometre km, "
    "inch inches, foot feet ft, yard yd, mile mi, mph, kph, rpm, ppm, milligram mg, gram g, "
    "kilogram kg, ounce oz, pound lb, ton, milliliter millilitre ml, liter litre l L, gallon gal, "
    "cup, tsp, tbsp, pc, dozen, second sec s, minute min, hour hr h, day, week, month, year yr, "
    r"volt V, ampere amp A, watt W, joule J, newton N, kelvin K, hertz Hz, pascal Pa, ohm \Omega, "
    "celsius coulomb C, fahrenheit farad F, tesla T, mole mol"
)
_MEASURES = {name: names.split()[0] for names in _SPELLINGS.split(", ") for name in names.split()}
_SI_SYMBOL = re.compile(r"(?:[GMkcdmnp]|\\mu)?(?:[mgsAVWJNCFHLM]|Hz|Pa|eV|Wh|dB|mol|cal|\\Omega)")
_NOT_UNITS = re.compile(
    rf"{MODIFIERS}|and|not|maybe|perhaps|possibly|wrong|incorrect|plus|minus|root|half"
)
_LAST_WORD = re.compile(
    r"((?:\\mu ?|[kM] ?(?=\\))?(?:\\Omega|(?<![\\a-zA-Z])[a-zA-Z]{1,30})|[%°])"
    r"(?: ?\^\{?-?([1-4])\}?)?\.?$"
)
_FINISHED_VALUE = re.compile(rf"(?:[\d}})]|\\pi|(?:{'|'.join(SCALES)})s?)$", re.IGNORECASE)


def measure(word: str) -> str | None:
    """Return the standard name of a unit of measure or of a scale such as `million`."""
    if word in _MEASURES or len(word) == 1:
        return _MEASURES.get(word)
    singular = word.lower().removesuffix("s") if len(word) > 2 else word.lower()
    return singular if singular in SCALES else _MEASURES.get(word.lower(), _MEASURES.get(singular))


def split_unit(text: str) -> tuple[str, set[str]]:
    """Split `5 square cm` into `5` and its unit's words. Text without a unit comes back whole."""
    if numeral := re.fullmatch(r"(\d+)_\{?(\d+)\}?", text):
        return numeral[1], {f"base {numeral[2]}"}
    if text.startswith("$"):
        return text[1:], {"$"}
    value, unit, has_symbol = re.sub(r" \(([^()\d]{3,})\)$", r" \1", text), set(), False
    while last := _LAST_WORD.search(value):
        word, rest = last[1].replace(" ", ""), value[: last.start()]
        # Letters are variables in `2m`, `2/m` and `2pqr`, but a unit in `2 m`, `2 km/h` and `2km`.
        is_apart = not word.isalpha() or re.search(r"(?:[ °]|[a-z]/|[A-Z] ?/)$", rest)
        if not (name := _unit_name(word)) or not (is_apart or (len(word) > 1 and measure(word))):
            break
        unit |= {name, *{"2": ["square"], "3": ["cubic"]}.get(last[2], [])}
        has_symbol |= word.isalpha() and len(word) < 3
        value = re.sub(r"(?:[ /]|\\cdot)+$", "", rest)
    is_formula = has_symbol and VARIABLE.search(re.sub(r".*=|e-?\d|x ?10", "", value))
    is_argument = "degree" in unit and re.search(rf"{TRIGONOMETRY}[^=]*$", value)
    if unit <= {"a"} or is_formula or is_argument or not _FINISHED_VALUE.search(value):
        return text, set()
    return value, unit


def units_agree(first: set[str], second: set[str]) -> bool:
    """Return whether neither unit contradicts the other. Any part of one may be left out."""
    if "$" in (both := first | second):
        return bool(both & {"dollar", "euro", "pound"}) or not both & _MEASURES.keys()
    return first <= second or second <= first


def _unit_name(word: str) -> str | None:
    if name := measure(word):
        return None if name in SCALES else name
    if _SI_SYMBOL.fullmatch(word):
        return word
    if len(word) < 3:  # most likely variables
        return {"a": "a", "of": "of", "in": "inch"}.get(word.lower())
    is_noun = WORD.fullmatch(word) and not _NOT_UNITS.fullmatch(word.lower())
    return word.lower().removesuffix("s") if is_noun else None
