"""Decide what the final answer of a response or of a worked solution is.

If any text follows </think>, only that is read. The first rule that applies decides:

- The last answer tag, box or #### line, which may hold a value, a sentence or a calculation. A
  heading such as "#### Step 1" does not count.
- The last "the answer is" or "Answer:", of which the first value is taken. One that gives a number
  after the last marker is a further marker.
- The last sentence with a value. A bold one is preferred, then a calculation's result, then the
  last that is no circumstance ("in 3 days") and no part of a reason.

Where the gold answer is text, the whole phrase is the answer. The work is linear in the response's
length.
"""

import re
from itertools import pairwise

from cotrain.grading.markers import Marker, closing_hash_line, find_boxes, find_markers
from cotrain.grading.mentions import alternatives, find_mentions, is_denied, is_hedge
from cotrain.grading.notation import MAX_ANSWER_CHARS, VARIABLE, WORD, bare, tidy
from cotrain.grading.prose import closing_answer, find_statements
from cotrain.grading.quantities import is_prose, parse_quantity, result_of, split_unit

_MAX_MARKERS = 32
_CONTEXT_CHARS = 120

_CORRECTION = re.compile(
    r"\b(?:wait|actually|mistake|error|wrong|incorrect|correct(?:ion|ed)|oops|sorry|i meant?"
    r"|instead|re-?(?:check|calculat|comput|do)\w*|correct answer|final(?= answer|\s*$))\b",
    re.IGNORECASE,
)
_PREVIOUS_MARKER = re.compile(r"\A.*(?:\\boxed.*\}|</answer>|####[^\n]*)", re.DOTALL)
_NEXT_MARKER = re.compile(r"\\boxed|<answer>|####")
_OTHER_WORD = re.compile(r"\b(\w+)[$*) ]* or[$*( ]*\0|\0[$*, ]*or (?:maybe |perhaps )?[$*( ]*(\w+)")
_OFFER = re.compile(r"\b(?:Or|Maybe|Perhaps|Alternatively)\b[^.!?\d]*$")
_END_TOKEN = re.compile(r"<[|｜][\w▁]{3,40}[|｜]>|</s>|<eos>|<end_of_turn>")
_ONLY_JOINS = re.compile(r"(?:[\W_]|\b(?:and|the|answer|is|[a-z])\b)*+", re.IGNORECASE)


def final_answer(response: str, *, prose: bool = True) -> str | None:
    """Return the answer that a response commits to. A hedge comes back whole, as in `18 or 19`."""
    answer = read_answer(response, prose=prose)
    return answer and answer.replace("$", "")


def read_answer(response: str, *, prose: bool = True, whole: bool = False) -> str | None:
    """Return the final answer with its `$`. With `whole`, no value is picked out of a phrase."""
    text = after_reasoning(response)
    markers = find_markers(text)
    if prose:
        statements = find_statements(text, markers[-1].end if markers else 0, whole)
        # After a marker, words such as `the answer is correct` are a remark, not a new answer.
        markers += [s for s in statements if not markers or re.search(r"\d", s.content)]
    if markers:
        return _joined(text, markers, whole)
    for alone in (closing_hash_line(text), prose and text):
        if alone and _is_brief(alone, whole):
            return bare(alone) or None
    return closing_answer(text) if prose else None


def gold_answer(text: str) -> str:
    """Return the answer in a gold cell, which may be a worked solution, exactly as written."""
    if (line := closing_hash_line(text)) is not None:
        text = line
    boxes = standing_markers(text, find_boxes(text))
    return ", ".join(dict.fromkeys(box.content.strip() for box in boxes)) if boxes else text.strip()


def after_reasoning(response: str) -> str:
    """Return what follows `</think>`, if anything does, without a chat model's end tokens."""
    response = _END_TOKEN.sub("\n", response)
    conclusion = response.rpartition("</think>")[2]
    return conclusion if conclusion.strip() else response


def standing_markers(text: str, markers: list[Marker]) -> list[Marker]:
    """Return the last marker, and the earlier ones that it competes with instead of replacing."""
    standing = markers[-1:]
    for later, earlier in pairwise(reversed(markers[-_MAX_MARKERS:])):
        gap = text[earlier.end : later.start]
        ending = tidy(gap[-_CONTEXT_CHARS:])
        if not is_hedge(ending) and not _OFFER.search(ending):
            if _CORRECTION.search(gap):
                break
            # Boxes also hold intermediate results; tags and `####` claim to be final.
            if earlier.kind not in ("tag", "hashes") and not _ONLY_JOINS.fullmatch(ending):
                break
        standing.insert(0, earlier)
    return standing


def _is_brief(text: str, whole: bool) -> bool:
    """Return whether the text is a word or a formula on its own, such as `Yes.` or `p - q`."""
    if len(text) > 80 or re.search(r"[<:#]|\\boxed", text):
        return False
    answer = bare(text)
    is_formula = re.search("[a-zA-Z]", answer) and not re.search(r"\d", answer)
    return whole or bool((is_formula and not WORD.search(answer)) or answer.isalpha())


def _joined(text: str, markers: list[Marker], whole: bool) -> str | None:
    offered = (_in_context(text, marker, whole) for marker in standing_markers(text, markers))
    return " or ".join(dict.fromkeys(answer for group in offered for answer in group)) or None


def _in_context(text: str, marker: Marker, whole: bool) -> list[str]:
    """Return a marker's answer with any offered beside it, or nothing if the sentence denies it."""
    if marker.kind == "statement":
        return [marker.content]
    if not (answer := _content(marker, whole)):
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
    rivals = [m.answer for m in alternatives(passage, mentions, own, lists=False) if m != own]
    if is_number:  # algebra beside a number is working, unless it gives another value
        rivals = [r for r in rivals if not VARIABLE.search(split_unit(r.split("=")[-1])[0])]
    elif re.search(r"[(\[].*,", answer):  # so are the inequalities that an interval restates
        rivals = [rival for rival in rivals if not re.search(r"[<>]|\\[lg]eq?\b", rival)]
    if answer.strip("()").isalpha():
        rivals += [one or other for one, other in _OTHER_WORD.findall(f"{before}\0{after}")]
    return [answer, *rivals]


def _content(marker: Marker, whole: bool) -> str | None:
    """Return what a marker holds: a value, or the value of its box, calculation or sentence."""
    content = marker.content.strip()
    if marker.kind != "box" and (boxes := find_boxes(content)):
        return _joined(content, boxes, whole)
    if len(content) > MAX_ANSWER_CHARS:  # a whole solution in tags, or else too long to match
        if marker.kind == "tag" and WORD.search(content[-MAX_ANSWER_CHARS:]):
            return read_answer(content, whole=whole)
        return content[: MAX_ANSWER_CHARS + 1]
    if statements := find_statements(content, 0, whole):
        return _joined(content, statements, whole)
    # After a LaTeX fraction, letters are factors: a unit would be in `\text`.
    answer = bare(re.sub(r"(\}\{\d+\}) (?=[a-zA-Z]{1,2}(?:\^|$))", r"\1", content))
    if whole:
        return answer or content
    # A value is picked out of a sentence, but not out of `none or 7`, `Apollo 11` or `7 oder 8`.
    parts = [part for part in re.split(" or | and ", answer) if re.search(r"\d", part)]
    is_sentence = any(is_prose(p) and re.search(rf"{WORD.pattern}[:,]? ", p) for p in parts)
    is_label = re.fullmatch(r"(?:(?:[A-Z]\w+|\d+),?(?: |$))+|[\d.]+(?: [a-z]+ [\d.]+)+", answer)
    return (is_sentence and not is_label and closing_answer(content)) or result_of(answer)
