"""Remove the differences in typesetting that do not change what an answer says."""

import re

# Longer text is not an answer. The limit also bounds the work of every pattern run on one.
MAX_ANSWER_CHARS = 1000

FUNCTIONS = r"(?:sqrt|pi|(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp)"
# A word of English, as opposed to a command, a function name or a product such as `xy`.
WORD = re.compile(
    rf"(?<![\\\w{{])(?!{FUNCTIONS}\b)"
    r"(?:[^\W\d_]{3,}|(?i:a[mnst]|b[ey]|do|go|he|i[fnst]|m[ey]|no|o[fnr]|pm|so|to|up|we))\b"
)

_GLYPHS = str.maketrans(
    {
        "−": "-", "–": "-", "’": "'", "×": r"\times ", "·": r"\cdot ", "÷": "/", "π": r"\pi ",
        "∞": r"\infty ", "±": r"\pm ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "∪": r"\cup ",
        "≈": r"\approx ", "√": r"\sqrt ", "²": "^2", "³": "^3", "½": " 1/2", "⅓": " 1/3",
        "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "¢": " cents", "€": "$", "£": "$", "¥": "$",
        "₹": "$", "~": " ", "`": "", "\u00a0": " ", "\u2009": " ", "\u202f": " ",
    }
)  # fmt: skip
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>]*>>|</?[a-z_]{3,}>", " "),  # GSM8K's calculator notes, and stray tags
        (r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf)|mbox|emph) ?\{([^{}]*)\}", r" \1 "),
        (r"(?<!\\)\\! *|\\(?:left|right|displaystyle|[bB]igg?[lr]?)(?![a-zA-Z])", ""),
        (r"(?<!\\)\\(?:[,;: ()\[\]]|q?quad)", " "),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\([$%])", r"\1"),
        (r"\{,\}", ","),
        (r"\^ ?(?:\\circ|\{\\circ\})|\\degree|°", " degrees "),
        (r"(?<=\d)\*\*(?=\d)", "^"),
        (r"\b[Nn]egative (?=\$?\d)", "-"),
        (r" squared\b", "^2"),
        (r" cubed\b", "^3"),
        (r"(?<=\d) and a half\b", " 1/2"),
        (r"(?<![\\a-zA-Z])(?=" + FUNCTIONS + r"\b)", r"\\"),
        (r"\\sqrt ?\(([^()]*)\)|\\sqrt (\d+)", r"\\sqrt{\1\2}"),
        (r"[^\S\n]+", " "),
    ]
]


def tidy(text: str) -> str:
    """One spelling for each symbol. Lines, `$` and `**` stay, since they help to read prose."""
    text = text.translate(_GLYPHS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def bare(text: str) -> str:
    """An answer on one line, without delimiters, currency, emphasis or closing punctuation."""
    text = " ".join(tidy(text).replace("$", "").replace("**", "").split()).rstrip(".,;: ")
    if wrapped := re.fullmatch(r"([*_\"'])(.+)\1", text):
        return wrapped[2]
    if bracketed := re.fullmatch(r"[(\[{] ?(-?[\d.]+) ?[)\]}]", text):
        return bracketed[1]
    return text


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
