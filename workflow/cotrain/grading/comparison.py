"""Decide whether an extracted answer says the same as the gold one."""

import re

from cotrain.grading import worker
from cotrain.grading.mentions import result_of
from cotrain.grading.notation import MAX_ANSWER_CHARS, WORD, bare, split_outside_brackets
from cotrain.grading.numerals import parse_number, parse_quantity
from cotrain.grading.units import split_unit, units_agree

_CONJUNCTION = r",? (?:or|and) "
_ASSIGNMENT = re.compile(r"(?:[a-zA-Z]{1,2}|\\[a-z]+)(?:_\{?\w+\}?)?(?:\(\w+\))? ?= ?")
_CHOICE = re.compile(r"\(([A-Za-z])\)(?: [^()]*)?|([A-Z])[.):](?: [^()]*)?")


def matches(answer: str, gold: str) -> bool:
    """Raises `worker.WorkerError` when a symbolic comparison cannot be finished."""
    if len(answer) > MAX_ANSWER_CHARS:
        return False
    gold = bare(gold)
    if answer == gold:
        return True
    if is_text(gold):
        return _words(answer) == _words(gold)
    if _is_collection(gold):
        return worker.equivalent(as_formula(answer), as_formula(gold))
    # Alternatives are no hedge when each of them is right.
    return all(_same_value(part, gold) for part in split_outside_brackets(answer, _CONJUNCTION))


def is_text(gold: str) -> bool:
    """Whether a bare gold answer is a name, a phrase or a choice, and so compared as text."""
    if parse_quantity(gold) is not None or "\\" in gold:
        return False
    if re.fullmatch(r"[A-Z][A-Za-z]*|\([A-Za-z]\)|\d\d?:\d\d", gold):
        return True
    return bool(set(WORD.findall(gold)) - {"or", "and"})


def as_formula(text: str) -> str:
    """LaTeX for the symbolic parser: a list written with commas, and no units."""
    parts = split_outside_brackets(text, _CONJUNCTION)
    return ", ".join(split_unit(part)[0].replace(" degrees", "") for part in parts)


def _is_collection(gold: str) -> bool:
    if parse_quantity(gold) is not None:
        return False
    is_list = len(split_outside_brackets(gold, f"{_CONJUNCTION}|,")) > 1
    return is_list or r"\pm" in gold or gold.startswith(r"\{")


def _same_value(answer: str, gold: str) -> bool:
    answer, answer_unit = split_unit(answer)
    gold, gold_unit = split_unit(gold)
    if not units_agree(answer_unit, gold_unit):
        return False
    answer_name, answer_value = _split_assignment(answer)
    gold_name, gold_value = _split_assignment(gold)
    if (expected := parse_number(gold_value)) is None:
        return answer == gold or worker.equivalent(as_formula(answer), as_formula(gold))
    if answer_name and gold_name and answer_name != gold_name:
        return False
    # A plain number is due, so `76 - 25` is not worked out on the model's behalf.
    return parse_number(result_of(answer_value)) == expected


def _split_assignment(text: str) -> tuple[str, str]:
    """`x = 5` as `x` and `5`."""
    if name := _ASSIGNMENT.match(text):
        return name[0].rstrip("= "), text[name.end() :]
    return "", text


def _words(text: str) -> list[str]:
    if (choice := _CHOICE.fullmatch(text)) and not re.search(r"\b(?:or|[A-Z])\b", text[3:]):
        text = choice[1] or choice[2]
    words = re.findall(r"[^\s.,!()]+", text.casefold())
    return words[1:] if len(words) > 1 and words[0] == "the" else words
