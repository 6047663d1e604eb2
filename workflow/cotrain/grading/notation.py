"""Remove the differences in typesetting that do not change what an answer says."""

import re

# Longer text is not an answer. The limit also bounds the work of every pattern run on one.
MAX_ANSWER_CHARS = 1000

GROUPED_DIGITS = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)"
FUNCTIONS = r"(?:sqrt|pi|(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp)"
VARIABLE = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]{1,2}(?![a-zA-Z])")
# A word of a language. Letters that are no word are a command, a function or a product.
WORD = re.compile(
    rf"(?<![\\\w{{}}^+])(?<!\+ )(?!{FUNCTIONS}\b)"
    r"(?![b-df-hj-np-tv-xz]+\b|\w?(?:abc|uvw|xy|yz|[a-z][A-Z])\w?\b)"  # unpronounceable
    r"(?:[^\W\d_]{3,}|(?:(?<!-)(?<!- )|(?<=[a-z]{2}-)|(?=[A-Z]))"
    r"(?i:a[mnst]|b[ey]|do|go|he|i[fnst]|m[ey]|no|o[fnr]|so|to|up|we))\b"
    r"(?![+^}]| [-+] |-\d|-[a-z]\b)"  # a term of a sum
)

_GLYPHS = str.maketrans(
    {
        "−": "-", "–": "-", "’": "'", "×": r"\times ", "·": r"\cdot ", "÷": "/", "π": r"\pi ",
        "∞": r"\infty ", "±": r"\pm ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "∪": r"\cup ",
        "≈": r"\approx ", "√": r"\sqrt ", "²": "^2", "³": "^3", "½": " 1/2", "⅓": " 1/3",
        "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "¢": " cents", "€": "$", "£": "$", "¥": "$",
        "₹": "$", "Ω": r"\Omega ", "μ": r"\mu ", "µ": r"\mu ", "~": " ", "`": "",
    }
)  # fmt: skip
_ARGUMENT = r" ?(?:\{((?:[^{}]|\{[^{}]*\})*+)\}|(\\[a-zA-Z]++(?! ?\{)|\w))"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>]*>>|</?[a-z_]{3,}>", " "),  # GSM8K's calculator notes, and stray tags
        (r"\{\\(?:rm|bf)\b", r"\\text{"),
        (rf"\\(?:text(?:bf|it|rm|sf|normal)?|math(?:rm|bf)|mbox|emph)\b{_ARGUMENT}", r" \1\2 "),
        (r"(?<!\\)\\! *|\\(?:left|right|displaystyle|[bB]igg?[lr]?)(?![a-zA-Z])", ""),
        (r"(?<!\\)\\(?:[,;: ()\[\]]|q?quad)", " "),
        (r"\\[dtc]frac", r"\\frac"),
        (rf"\\frac{_ARGUMENT}{_ARGUMENT}", r"\\frac{\1\2}{\3\4}"),
        (r"\\([$%])", r"\1"),
        (r"\{,\}", ","),
        (r"\^ ?(?:\\circ|\{\\circ\})|\\degree", "°"),
        (r"\\(?:lor|vee)\b", " or "),
        (r"(?<=\d)\*\*(?=\d)", "^"),
        (r"\b[Nn]egative (?=\$?\d)", "-"),
        (r" squared\b", "^2"),
        (r" cubed\b", "^3"),
        (r"(?<=\d) and a half\b", " 1/2"),
        (r"(?<![a-zA-Z])([aApP])\.([mM])\b", r"\1\2"),
        (r"(?<![\\a-zA-Z])(?=(?:sqrt|pi)\b)", r"\\"),
        (r"\\sqrt ?\(([^()]*)\)|\\sqrt (\d+)", r"\\sqrt{\1\2}"),
        (r"[^\S\n]+", " "),
    ]
]


def tidy(text: str) -> str:
    """Give each symbol one spelling. Lines, `$` and `**` stay, since they help to read prose."""
    text = text.translate(_GLYPHS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def bare(text: str) -> str:
    """Put an answer on one line, without delimiters, emphasis or closing punctuation.

    A sum of money keeps its `$`, so that `$18` differs from `18 cents`.
    """
    text = tidy(text)
    is_money = text.count("$") % 2
    text = " ".join(text.replace("$", "").replace("**", "").split()).rstrip(".,;: ")
    if wrapped := re.fullmatch(r"([*_\"'])(.+)\1|[(\[{] ?(-?[\d.]+) ?[)\]}]", text):
        text = wrapped[2] or wrapped[3]
    return f"${text}" if is_money and re.fullmatch(r"-?[\d,.]+", text) else text


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Split at a pattern, so that `1, 2` has two parts and `(1, 2)` has one."""
    parts, start, depth = [], 0, 0
    for token in re.finditer(rf"([(\[{{])|([)\]}}])|{separator}", text):
        if token[1] or token[2]:
            depth += 1 if token[1] else -1
        elif depth <= 0:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()]


def sides_of(equation: str) -> list[str]:
    return split_outside_brackets(equation, r"(?<![<>!])=")


def split_list(text: str) -> list[str]:
    """Return the members of a list such as `1, 2 or 3`. A name that is set twice makes a list."""
    if name := re.match(r"[a-zA-Z](?:\(\w\))?(?= ?=)", text):
        text = re.sub(rf"(?<![,;])(?<! or)(?<! and) (?={re.escape(name[0])} ?=)", ", ", text)
    members = []
    for part in split_outside_brackets(text, r"[,;]? (?:or|and) |, |;"):
        is_list = "," in re.sub(GROUPED_DIGITS, "", part)
        members += split_outside_brackets(part, ",") if is_list else [part]
    return members
