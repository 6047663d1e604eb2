"""How passages are shown to a role."""

import re
from collections.abc import Sequence

from cotrain.core.passages import Passage

REASONER = "reasoner"
NOTHING_FOUND = "The search found nothing new."

# The roles' tags, and the usual shapes of control tokens: <|im_end|>, </s> and [INST].
_TAG = re.compile(r"<(/?\w+|[|｜][^<>\n]*[|｜])>|\[(/?[A-Z_]{3,})\]")


def inert(text: str) -> str:
    """Text from a passage, a tool or another role, in which nothing can pass for a tag."""
    return _TAG.sub(r"(\1\2)", text)


def block(tag: str, *lines: str) -> str:
    return "\n".join([f"<{tag}>", *filter(None, lines), f"</{tag}>"])


def numbered(passages: Sequence[Passage]) -> list[str]:
    return [
        f"Doc {number}(Title: {inert(passage.title)}) {inert(passage.text)}"
        for number, passage in enumerate(passages, 1)
    ]


def listed(passages: Sequence[Passage]) -> str:
    return "\n".join(numbered(passages)) or NOTHING_FOUND
