"""Questions with short answers that have to be looked up, and how passages are shown."""

import re
from collections.abc import Mapping, Sequence

from cotrain.core.passages import Passage
from cotrain.core.problem import Problem
from cotrain.tasks.tutor import Tutor

REASONER = "reasoner"
NOTHING_FOUND = "The search found nothing new."

# The roles' tags, and the usual shapes of control tokens: <|im_end|>, </s> and [INST].
_TAG = re.compile(r"<(/?\w+|[|｜][^<>\n]*[|｜])>|\[(/?[A-Z_]{3,})\]")


class QaTask:
    has_answers = True

    def word(self, template: str) -> str:
        """A method's default prompt, as this task's models should see it."""
        return template

    def tutor(self, problem: Problem, titles: Mapping[str, str]) -> Tutor:
        """`titles` are those of passages, by id."""
        by_id = [titles[name] for name in problem.supporting_ids if name in titles]
        return Tutor(problem, by_id or problem.supporting_titles)


def inert(text: str) -> str:
    """Text from a passage, a tool or another role, in which nothing can pass for a tag."""
    return _TAG.sub(r"(\1\2)", text)


def block(tag: str, *lines: str) -> str:
    return "\n".join([f"<{tag}>", *filter(None, lines), f"</{tag}>"])


def numbered(passages: Sequence[Passage]) -> list[str]:
    return [
        f"Doc {number}(Title: {inert(passage.title)}) {inert(passage.text)}"
        for number, passage in enumerate(passages, 1)
    ]


def listed(passages: Sequence[Passage]) -> str:
    return "\n".join(numbered(passages)) or NOTHING_FOUND
