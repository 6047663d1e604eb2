"""The reward of the study `cpu/instructions`.

Rows have the layout of IFEval (Zhou et al. 2023, arXiv 2311.07911), and five of its kinds.
"""

import re
from collections.abc import Callable
from typing import Any

FEWEST_WORDS = 5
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
    prompts: list[Any],
    completions: list[Any],
    instruction_id_list: list[list[str]],
    kwargs: list[list[dict[str, Any]]],
    topic: list[str] | None = None,
    **_: Any,
) -> list[float | None]:
    """Return the share of each prompt's instructions that are followed, of those with a check."""
    rewards: list[float | None] = []
    for row, (kinds, details) in enumerate(zip(instruction_id_list, kwargs, strict=True)):
        text = _text(completions[row])
        answers = _is_an_answer(text, _text(prompts[row]), topic[row] if topic else "")
        results = [
            answers and CHECKS[kind](text, **own)
            for kind, own in zip(kinds, details, strict=True)
            if kind in CHECKS
        ]
        rewards.append(sum(results) / len(results) if results else None)
    return rewards


def _is_an_answer(text: str, request: str, topic: str) -> bool:
    """Refuse what would follow most instructions for nothing: a few words, or the request again."""
    sentences = (part.strip().lower() for part in re.split(r"[.?]", request))
    repeats = any(sentence and sentence in text.lower() for sentence in sentences)
    stem = re.sub(r"(ie|e)?s$", "", topic)
    return _count_words(text) >= FEWEST_WORDS and stem in text.lower() and not repeats


def _text(said: str | list[dict[str, str]]) -> str:
    return (said if isinstance(said, str) else said[-1]["content"]).strip()


def _count_words(text: str) -> int:
    return len(re.findall(r"\w+", text))
