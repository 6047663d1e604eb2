"""Write a number as a spreadsheet's number format shows it, in English notation.

Libraries that read workbooks give the bare number, which would turn `007` and `50%` into others.
"""

import re
from decimal import Decimal
from fractions import Fraction

PRECISION = 15  # the digits that spreadsheets keep; beyond them, 0.1 + 0.2 is not 0.3
# Its groups hold quoted text, an escaped character and a currency. The rest is colour or padding.
MARKUP = re.compile(r'"([^"]*)"|\\(.)|\[\$([^-\]]*)[^\]]*\]|\[[A-Za-z]+\d*\]|[_*].')
TEXT = rf"(?:{MARKUP.pattern}|[-+$€£¥%()\s])*"
FORMAT = re.compile(
    rf"(?P<before>{TEXT})(?:(?i:General)|@"
    r"|(?P<whole>[#0]+\\? )?[#?0]+/(?:(?P<fixed>[1-9]\d*)|(?P<free>[#?0]+))"
    r"|(?P<units>[#?0](?:,?[#?0])*)(?:\.(?P<places>[#?0]*))?(?:E\+(?P<power>0+))?"
    rf")(?P<after>{TEXT})(?:;.*)?"
)


def plain_number(number: float) -> Decimal:
    return Decimal(f"{number + 0:.{PRECISION}g}").normalize()


def shown_number(number: float, number_format: str) -> str | None:
    """Return None if the format is not understood, or hides some of the number's digits."""
    if not (parts := FORMAT.fullmatch(number_format)):
        return None
    percent = MARKUP.sub("", parts["before"] + parts["after"]).count("%")
    size = (abs(plain_number(number)) * 100**percent).normalize()
    text = _fraction(parts, size) if parts["fixed"] or parts["free"] else _digits(parts, size)
    before, after = (MARKUP.sub(r"\1\2\3", parts[side]) for side in ("before", "after"))
    return text and "-" * (number < 0) + f"{before}{text}{after}".strip()


def _digits(parts: re.Match[str], size: Decimal) -> str | None:
    if not parts["units"]:
        return f"{size:f}"
    suffix, places = "", parts["places"] or ""
    if power := parts["power"]:
        suffix = f"E{size.adjusted():+0{len(power) + 1}}"
        size = size.scaleb(-size.adjusted())
    units, _, decimals = f"{size:f}".partition(".")
    width, grouping = parts["units"].count("0"), "," if "," in parts["units"] else ""
    units = f"{int(units):0{width}{grouping}}"
    text = f"{units}.{decimals.ljust(places.count('0'), '0')}".removesuffix(".") + suffix
    return text if len(decimals) <= len(places) else None


def _fraction(parts: re.Match[str], size: Decimal) -> str | None:
    largest = 10 ** len(parts["free"] or "0") - 1
    denominator = int(parts["fixed"] or Fraction(size).limit_denominator(largest).denominator)
    numerator = round(size * denominator)
    if plain_number(numerator / denominator) != size:
        return None
    whole, rest = divmod(numerator, denominator) if parts["whole"] else (0, numerator)
    return f"{whole or ''} {rest}/{denominator}".lstrip() if rest else str(whole)
