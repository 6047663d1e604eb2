"""Find the sentences of a passage that hold a span of it."""

import re

# Where a space follows the mark, the next word must begin a sentence. These marks need no space.
_END = re.compile(r"[.!?؟]+(?:[\"'”’»)\]]|\[[^\]]{1,20}\])*\s+|[。！？।]+[”’」』）]*\s*|\n\s*\n")
_ABBREVIATION = re.compile(
    r"(?:\b[^\W\d_]|\b(?:Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|No|Gen|Col|Lt|Rev|Sen|Gov|vs|ca|approx))\Z"
)


def sentences_around(passage: str, start: int, end: int) -> str:
    """Return the shortest run of whole sentences that holds `passage[start:end]`."""
    bounds = [mark.end() for mark in _END.finditer(passage) if _ends_sentence(passage, mark)]
    first = max((bound for bound in bounds if bound <= start), default=0)
    last = min((bound for bound in bounds if bound >= end), default=len(passage))
    return passage[first:last].strip()


def _ends_sentence(passage: str, mark: re.Match[str]) -> bool:
    before = passage[max(0, mark.start() - 8) : mark.start()]
    if mark[0].startswith(".") and _ABBREVIATION.search(before):
        return False
    return not passage[mark.end() : mark.end() + 1].islower()
