"""The reward of the study `cpu/instructions`.

Rows have the layout of IFEval (Zhou et al. 2023, arXiv 2311.07911), and five of its kinds.
"""

import re
from collections.abc import Callable
from typing import Any

FEWEST_WORDS = 5  # or saying nothing would follow most instructions
CHECKS: dict[str, Callable[..., bool]] = {
    "punctuation:no_comma": lambda text, **_: "," not in text,
    "change_case:english_lowercase": lambda text, **_: text.islower(),
    "startend:quotation": lambda text, **_: text[0] == text[-1] == '"',
    "keywords:existence": lambda text, keywords, **_: all(
        re.search(rf"\b{re.escape(word)}\b", text, re.IGNORECASE) for word in keywords
    ),
    "length_constraints:number_words": lambda text, relation, num_words, **_: (
        (_count_words(text) < num_words) == (relation == "less than")
    ),
}


def followed(
    completions: list[list[dict[str, str]]] | list[str],
    instruction_id_list: list[list[str]],
    kwargs: list[list[dict[str, Any]]],
    **_: Any,
) -> list[float | None]:
    """Return the share of each prompt's instructions that are followed, of those with a check."""
    rewards: list[float | None] = []
    for reply, kinds, details in zip(completions, instruction_id_list, kwargs, strict=True):
        text = (reply if isinstance(reply, str) else reply[0]["content"]).strip()
        results = [
            _count_words(text) >= FEWEST_WORDS and CHECKS[kind](text, **own)
            for kind, own in zip(kinds, details, strict=True)
            if kind in CHECKS
        ]
        rewards.append(sum(results) / len(results) if results else None)
    return rewards


def _count_words(text: str) -> int:
    return len(re.findall(r"\w+", text))
