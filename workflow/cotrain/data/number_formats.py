"""A number as a spreadsheet's number format shows it, in English notation."""

import re
from decimal import Decimal
from fractions import Fraction

PRECISION = 15  # the digits that spreadsheets keep; beyond them, 0.1 + 0.2 is not 0.3
SECTION_END = re.compile(r';(?=(?:[^"]*"[^"]*")*[^"]*$)')
TOKEN = re.compile(
    r"""
    (?P<general>General|@)
    | (?P<fraction>(?P<whole>[#0]+\\?[ ])?[#?0]+/(?:(?P<fixed>[1-9]\d*)|(?P<free>[#?0]+)))
    | (?P<digits>(?P<units>[#?0](?:,?[#?0])*)(?:\.(?P<decimals>[#?0]*))?(?:E\+(?P<power>0+))?)
    | "(?P<quoted>[^"]*)" | \\(?P<escaped>.) | \[\$(?P<currency>[^-\]]*)[^\]]*\]
    | (?P<literal>[-+$€£¥%()\s])
    | [_*]. | \[[A-Z]+\d*\]  # padding and colours
    | (?P<unknown>.)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def plain_number(number: float) -> Decimal:
    return Decimal(f"{number + 0:.{PRECISION}g}").normalize()


def shown_number(number: float, number_format: str) -> str | None:
    """None if the format is not understood, or hides the number's sign or some of its digits."""
    sections = SECTION_END.split(number_format)
    index = 1 if number < 0 else 2 if number == 0 else 0
    has_own_section = index < len(sections)
    tokens = list(TOKEN.finditer(sections[index if has_own_section else 0]))
    kinds = [token.lastgroup for token in tokens]
    if "unknown" in kinds or sum(map(kinds.count, ("general", "fraction", "digits"))) != 1:
        return None
    size = abs(plain_number(number)) * 100 ** sum(token["literal"] == "%" for token in tokens)
    text, has_minus = "", False
    for token in tokens:
        if (part := _part(token, size.normalize())) is None:
            return None
        text += part
        has_minus |= part.strip() == "-"
    if not has_own_section:
        return "-" * (number < 0) + text.strip()
    return text.strip() if has_minus == (number < 0) else None  # accountants write (5), and - for 0


def _part(token: re.Match[str], size: Decimal) -> str | None:
    match token.lastgroup:
        case "general":
            return f"{size:f}"
        case "fraction":
            return _fraction(token, size)
        case "digits":
            return _digits(token, size)
    return token[token.lastgroup] if token.lastgroup else ""


def _digits(token: re.Match[str], size: Decimal) -> str | None:
    suffix, places = "", token["decimals"] or ""
    if token["power"]:
        exponent = size.adjusted()
        size, suffix = size.scaleb(-exponent), f"E{exponent:+0{len(token['power']) + 1}}"
    units, _, decimals = f"{size:f}".partition(".")
    if len(decimals) > len(places):
        return None
    units = units.zfill(token["units"].count("0"))
    if "," in token["units"]:
        units = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", units)
    decimals = decimals.ljust(places.count("0"), "0")
    return f"{units}.{decimals}".removesuffix(".") + suffix


def _fraction(token: re.Match[str], size: Decimal) -> str | None:
    denominator = int(token["fixed"] or 0) or (
        Fraction(size).limit_denominator(10 ** len(token["free"]) - 1).denominator
    )
    numerator = round(size * denominator)
    if plain_number(numerator / denominator) != size:
        return None
    if not token["whole"]:
        return f"{numerator}/{denominator}"
    whole, rest = divmod(numerator, denominator)
    return f"{whole or ''} {rest}/{denominator}".lstrip() if rest else str(whole)
