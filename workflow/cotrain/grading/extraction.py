"""Decide what a response's final answer is, without looking at the gold one."""

import re
from itertools import pairwise

from cotrain.grading.markers import Marker, closing_hash_line, find_boxes, find_markers
from cotrain.grading.mentions import alternatives, find_mentions, is_denied, is_hedge, result_of
from cotrain.grading.notation import MAX_ANSWER_CHARS, WORD, bare, tidy
from cotrain.grading.numerals import parse_number, parse_quantity
from cotrain.grading.prose import closing_answer, find_statements
from cotrain.grading.units import NO_UNIT, split_unit, units_agree

_MAX_MARKERS = 32
_CONTEXT_CHARS = 120

_CORRECTION = re.compile(
    r"\b(?:wait|actually|mistake|error|wrong|incorrect|correct(?:ion|ed)|oops|sorry|i meant?"
    r"|instead|re-?(?:check|calculat|comput|do)\w*|correct answer|final(?= answer|\s*$))\b",
    re.IGNORECASE,
)
_PREVIOUS_MARKER = re.compile(r"\A.*(?:\\boxed.*\}|</answer>|####[^\n]*)", re.DOTALL)
_NEXT_MARKER = re.compile(r"\\boxed|<answer>|####")
_OTHER_NAME = re.compile(r"[$*, ]*or (?:maybe |perhaps )?[$*( ]*([A-Z][a-z]*)\b")
_ONLY_JOINS = re.compile(r"(?:[\W_]|\b(?:and|the|answer|is|[a-z])\b)*+", re.IGNORECASE)


def final_answer(response: str, *, prose: bool = True) -> str | None:
    """The answer that a response commits to. A hedge comes back whole, as in `18 or 19`.

    With `prose=False`, only tags, boxes and `####` count.
    """
    text = after_reasoning(response)
    markers = find_markers(text)
    if prose:
        statements = find_statements(text, markers[-1].end if markers else 0)
        # After a marker, words such as `the answer is correct` are a remark, not a new answer.
        markers += [s for s in statements if not markers or re.search(r"\d", s.content)]
    if markers:
        return _joined(text, standing_markers(text, markers))
    if (line := closing_hash_line(text)) and _is_brief(line):
        return bare(line)
    if not prose:
        return None
    return bare(text) if _is_brief(text) else closing_answer(text)


def after_reasoning(response: str) -> str:
    """What follows `</think>`, if anything does: drafts inside the reasoning are not answers."""
    conclusion = response.rpartition("</think>")[2]
    return conclusion if conclusion.strip() else response


def standing_markers(text: str, markers: list[Marker]) -> list[Marker]:
    """The last marker, and the earlier ones that it competes with instead of replacing."""
    standing = markers[-1:]
    for later, earlier in pairwise(reversed(markers[-_MAX_MARKERS:])):
        gap = text[earlier.end : later.start]
        ending = tidy(gap[-_CONTEXT_CHARS:])
        if not is_hedge(ending):
            if _CORRECTION.search(gap):
                break
            # Boxes also hold intermediate results; tags and `####` claim to be final.
            if earlier.kind not in ("tag", "hashes") and not _ONLY_JOINS.fullmatch(ending):
                break
        standing.insert(0, earlier)
    return standing


def distinct(answers: list[str]) -> list[str]:
    """Drop each answer that a later one repeats, in the same or in another notation."""
    kept: list[tuple[str, object, frozenset[str]]] = []
    for answer in reversed(answers):
        value, unit = split_unit(answer) if len(answer) <= MAX_ANSWER_CHARS else (answer, NO_UNIT)
        key = value if (number := parse_number(value)) is None else number
        if not any(key == other and units_agree(unit, its_unit) for _, other, its_unit in kept):
            kept.append((answer, key, unit))
    return [answer for answer, _, _ in reversed(kept)]


def _is_brief(text: str) -> bool:
    """A word or a formula on its own, such as `Yes.` or `p - q`."""
    if len(text) > 80 or re.search(r"[<:#]|\\boxed", text):
        return False
    answer = bare(text)
    is_formula = re.search("[a-zA-Z]", answer) and not re.search(r"\d", answer)
    return bool((is_formula and not WORD.search(answer)) or answer.isalpha())


def _joined(text: str, markers: list[Marker]) -> str | None:
    answers = [answer for marker in markers for answer in _in_context(text, marker)]
    return " or ".join(distinct(answers)) or None


def _in_context(text: str, marker: Marker) -> list[str]:
    """A marker's answer with any offered beside it, or nothing if the sentence denies it."""
    if marker.kind == "statement":
        return [marker.content]
    if not (answer := _content(marker)):
        return []
    before = text[max(0, marker.start - _CONTEXT_CHARS) : marker.start]
    after = text[marker.end : marker.end + _CONTEXT_CHARS]
    # The context stops at other markers, which `standing_markers` has weighed already.
    before = tidy(_PREVIOUS_MARKER.sub("", before))
    after = tidy(_NEXT_MARKER.split(after)[0])
    if before.rstrip(" ").endswith("\n") and not is_hedge(before):
        before = ""  # a `not` that ends the previous line is about something else
    # Any number can hold the place of a formula, which might not read as a single value.
    is_number = len(answer) <= _CONTEXT_CHARS and parse_quantity(answer) is not None
    head = f"{before} {answer if is_number else 1}"
    passage = f"{head} {after.lstrip(' ')}"
    mentions = find_mentions(passage)
    own = next(mention for mention in reversed(mentions) if mention.start < len(head))
    if is_denied(passage, own):
        return []
    rivals = [
        mention.answer
        for mention in alternatives(passage, mentions, own, lists=False)
        # A formula that leads up to the marker, or explains its number, is working.
        if mention != own and (mention.is_number or (mention.start > own.start and not is_number))
    ]
    if answer.strip("()").isalpha() and (name := _OTHER_NAME.match(after)):
        rivals.append(name[1])
    return [answer, *rivals]


def _content(marker: Marker) -> str | None:
    """What a marker holds: a value, or else a box, a calculation or a sentence that gives one."""
    content = marker.content.strip()
    if marker.kind != "box" and (boxes := find_boxes(content)):
        return _joined(content, standing_markers(content, boxes))
    if len(content) > MAX_ANSWER_CHARS:  # a whole solution in tags, or else too long to match
        if marker.kind == "tag" and WORD.search(content[-MAX_ANSWER_CHARS:]):
            return final_answer(content)
        return content[: MAX_ANSWER_CHARS + 1]
    answer = bare(content)
    if parse_quantity(answer) is not None:
        return answer
    if WORD.search(split_unit(answer)[0]) or ("\n" in content and "\\" not in content):
        if statements := find_statements(content):
            return _joined(content, standing_markers(content, statements))
        if re.search(r"\d", answer) and not _is_list_or_name(answer):
            return closing_answer(content) or answer
    return result_of(answer)


def _is_list_or_name(answer: str) -> bool:
    """Text to compare as it stands: `1 or 2`, `17 18 19`, `Apollo 11`."""
    words = set(WORD.findall(answer))
    return (words <= {"or", "and"} and "=" not in answer) or bool(
        re.fullmatch(r"(?:[A-Z]\w+ )+\d+", answer)
    )
