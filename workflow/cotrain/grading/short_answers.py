"""Exact match and F1 on short text answers, as SQuAD defines them and Search-R1 reports them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def words(text: str) -> list[str]:
    """Return them in lower case, without ASCII punctuation and articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def answer_words(text: str) -> list[str]:
    """Return `words`, unless none is left, as of `A` or `?`, which would then match each other."""
    return words(text) or text.lower().split()


def exact_match(answer: str | None, golds: Sequence[str]) -> bool:
    return answer is not None and answer_words(answer) in map(answer_words, golds)


def f1(answer: str | None, golds: Sequence[str]) -> float:
    """Over the multisets of words, against the gold answer that suits it best."""
    given = Counter(answer_words(answer or ""))
    wanted = (Counter(answer_words(gold)) for gold in golds)
    scores = (2 * (given & gold).total() / (given.total() + gold.total()) for gold in wanted)
    return max(scores, default=0) if given else 0


def mentions(text: str, golds: Sequence[str]) -> bool:
    """By whole words, so "known" does not mention "no"."""
    spaced = f" {' '.join(words(text))} "
    return any(f" {' '.join(gold)} " in spaced for gold in map(words, golds) if gold)


def is_yes_or_no(golds: Sequence[str]) -> bool:
    """No passage can be said to hold such an answer."""
    return any(words(gold) in (["yes"], ["no"]) for gold in golds)
