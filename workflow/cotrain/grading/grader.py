"""Grade one response, and check that a gold answer can be graded against."""

import re
from functools import lru_cache

from cotrain.core.grade import Grade
from cotrain.errors import UserError
from cotrain.grading.comparison import is_text, matches, repeats_question
from cotrain.grading.extraction import gold_answer, read_answer
from cotrain.grading.notation import MAX_ANSWER_CHARS, WORD, bare
from cotrain.grading.quantities import result_of
from cotrain.grading.worker import DeadlineError


def grade(response: str, gold: str, *, prose: bool = True, question: str = "") -> Grade:
    """Compare a response's final answer with a gold answer or worked solution.

    With `prose=False`, only tags, boxes and `####` count, as suits a truncated response.
    An answer that only repeats an expression of `question` is wrong.
    """
    expected, whole = _expected(gold)
    if (answer := read_answer(response, prose=prose, whole=whole)) is None:
        return Grade("no_answer", None)
    shown = answer.replace("$", "")
    try:
        right = len(answer) <= MAX_ANSWER_CHARS and matches(answer, expected)
        right = right and (whole or not repeats_question(answer, expected, question))
    except DeadlineError:
        return Grade("timeout", shown)
    return Grade("right" if right else "wrong", shown)


def check_gold(gold: str) -> None:
    """Raise `UserError` if a gold cell gives no answer. What is no mathematics counts as text."""
    answer = gold_answer(gold)
    is_solution = "\n" in answer and WORD.search(bare(answer)) and re.search(r"\d", answer)
    groups = re.sub(r"\\[{}]", "", answer)
    if len(answer) > MAX_ANSWER_CHARS or is_solution:
        reason = r"give the bare answer, or a solution that marks it with #### or \boxed{}"
    elif not answer:
        reason = "it is empty"
    elif "\\" in groups and groups.count("{") != groups.count("}"):
        reason = "its braces do not match"
    else:
        return
    shown = gold if len(gold) <= 80 else f"{gold[:77]}..."
    raise UserError(f"cannot grade against the answer '{shown}': {reason}")


@lru_cache(maxsize=4096)
def _expected(gold: str) -> tuple[str, bool]:
    """Read a gold answer as a response would be read, and return it with whether it is text."""
    answer = gold_answer(gold)
    answer = read_answer(f"<answer>{answer}</answer>", whole=True) or answer
    return (answer, True) if is_text(answer) else (result_of(answer), False)
