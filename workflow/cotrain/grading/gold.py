"""Read and check the reference answers of a data set."""

import re

from cotrain.errors import UserError
from cotrain.grading import worker
from cotrain.grading.comparison import as_formula, is_text, matches
from cotrain.grading.extraction import distinct, final_answer, standing_markers
from cotrain.grading.markers import closing_hash_line, find_boxes
from cotrain.grading.notation import MAX_ANSWER_CHARS, bare
from cotrain.grading.numerals import parse_quantity


def gold_answer(text: str) -> str:
    """The answer in a gold cell, which may be a whole worked solution, exactly as written."""
    if (line := closing_hash_line(text)) is not None:
        text = line
    if boxes := standing_markers(text, find_boxes(text)):
        return ", ".join(distinct([box.content.strip() for box in boxes]))
    return text.strip()


def check_gold(gold: str) -> None:
    """Raise `UserError` unless responses can be graded against this gold answer."""
    if reason := _defect(gold_answer(gold)):
        shown = gold if len(gold) <= 80 else f"{gold[:77]}..."
        raise UserError(f"cannot grade against the answer '{shown}': {reason}")


def _defect(gold: str) -> str | None:
    if len(gold) > MAX_ANSWER_CHARS or ("\n" in gold and r"\begin" not in gold):
        return r"give the bare answer, or a solution that marks it with #### or \boxed{}"
    gold = bare(gold)
    if parse_quantity(gold) is not None:
        return None
    if not re.search(r"\w", gold):
        return "it is empty"
    if gold.count("{") != gold.count("}"):
        return "its braces do not match"
    if is_text(gold):
        read_back = final_answer(f"<answer>{gold}</answer>")
        if read_back is None or not matches(read_back, gold):
            return "it reads as a sentence; give only the value"
        return None
    try:
        if not worker.parses(as_formula(gold)):
            return "it is not a number, a word or valid LaTeX"
    except worker.DeadlineError:
        return "it takes too long to evaluate"
    return None
