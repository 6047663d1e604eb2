"""Exact match and F1 on short text answers, as SQuAD and HotpotQA define them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_SEPARATOR = re.compile(r"(?!(?<=\d)[.,]\d)[^\w\s]")  # any punctuation, except inside a number
_VERDICTS = (["yes"], ["no"])


def words(text: str) -> list[str]:
    """Return the words in lower case, without ASCII punctuation and articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def answer_words(text: str) -> list[str]:
    """Return `words`, unless none is left, as of `A` or `?`, which would then match each other."""
    return words(text) or text.lower().translate(_PUNCTUATION).split() or text.split()


def exact_match(answer: str | None, golds: Sequence[str]) -> bool:
    return bool(answer) and answer_words(answer or "") in map(answer_words, golds)


def f1(answer: str | None, golds: Sequence[str]) -> float:
    """Return the best F1 of words against any gold answer. A yes or a no is all or nothing."""
    given = answer_words(answer or "")
    scores = (
        2 * (Counter(given) & Counter(gold)).total() / (len(given) + len(gold))
        for gold in map(answer_words, golds)
        if given == gold or not (given in _VERDICTS or gold in _VERDICTS)
    )
    return max(scores, default=0) if given else 0


def mentions(text: str, golds: Sequence[str]) -> bool:
    """Return whether a text has a gold answer as whole words: `US` in `U.S.`, `Al` in `Al's`."""
    for read in (words, lambda part: words(_SEPARATOR.sub(" ", part))):
        spaced = f" {' '.join(read(text))} "
        if any(f" {' '.join(gold)} " in spaced for gold in map(read, golds) if gold):
            return True
    return False


def is_yes_or_no(golds: Sequence[str]) -> bool:
    """Return whether the answer is a yes or a no, which no passage can be said to hold."""
    return any(words(gold) in _VERDICTS for gold in golds)
