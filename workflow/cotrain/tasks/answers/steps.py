"""A solution's steps, and an evaluator's verdicts on them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cotrain.core.tags import VERDICTS, blocks, has_one, quote

_BLOCK = re.compile(r"<step>((?:(?!</?step>).)*)</step>", re.DOTALL)
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_END_OF_REASONING = re.compile(r"</think>|<answer>|\Z")
_BOXED_VERDICT = r"\\boxed\s*\{\s*(?:\\text\w*\{\s*)?(correct|incorrect|wrong)\s*\}+"
_ANY_VERDICT = re.compile(_BOXED_VERDICT, re.IGNORECASE)
_LAST_VERDICT = re.compile(rf"{_BOXED_VERDICT}[\s.$*\\)\]]*\Z", re.IGNORECASE)
_TWO_BLOCKS = re.compile(
    r"(?:<think>.*</think>)?\s*<evaluate>.*</evaluate>\s*<verify>.*</verify>\s*", re.DOTALL
)


class Span(NamedTuple):
    start: int
    end: int
    text: str  # without tags


class Review(NamedTuple):
    """What a critique says about single steps."""

    steps: int  # how many it analyses
    verdicts: list[bool]
    stray_text: bool  # outside its analyses


def find_steps(response: str) -> list[Span]:
    """Find the `<step>` blocks, or without any, each line of the reasoning."""
    if found := list(_BLOCK.finditer(response)):
        return [Span(*match.span(), match[1].strip()) for match in found]
    start = len("<think>") * response.startswith("<think>")
    end = next(_END_OF_REASONING.finditer(response)).start()
    return [Span(*match.span(), match[0]) for match in _LINE.finditer(response, start, end)]


def numbered(response: str, steps: Sequence[Span]) -> str:
    """Number a response's steps, and leave no tag or verdict that an evaluator could echo."""
    lines, done = [], 0
    for number, step in enumerate(steps, 1):
        lines += [response[done : step.start].strip(), f"Step {number}: {step.text}"]
        done = step.end
    text = "\n".join(filter(None, [*lines, response[done:].strip()]))
    return quote(re.sub(r"<(/?step)>", r"[\1]", _ANY_VERDICT.sub(r"[\1]", text)))


def analysis_in(critique: str) -> str:
    return next(iter(blocks(critique, "evaluate")), "")


def read_review(critique: str) -> Review:
    """Read a critique's verdicts on steps. Each is the box that ends its block."""
    analysis = analysis_in(critique)
    analyses = _BLOCK.findall(analysis)
    boxes = filter(None, map(_LAST_VERDICT.search, analyses))
    stray = bool(_BLOCK.sub("", analysis).strip())
    return Review(len(analyses), [VERDICTS[box[1].lower()] for box in boxes], stray)


def is_two_blocks(critique: str) -> bool:
    once = has_one(critique, "evaluate") and has_one(critique, "verify")
    return once and _TWO_BLOCKS.fullmatch(critique) is not None


def format_step(text: str, verdict: bool | None = None) -> str:
    box = {True: r"\boxed{correct}", False: r"\boxed{wrong}", None: ""}[verdict]
    return f"<step>{' '.join(filter(None, [text, box]))}</step>"
