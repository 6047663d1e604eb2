"""Reading comprehension: a question on a passage, graded by SQuAD's exact match and F1."""

import re
from collections.abc import Mapping

from cotrain.core.problem import Problem
from cotrain.core.tags import GENERATOR, OPENING, block_spans
from cotrain.core.turns import Completion
from cotrain.data.table import Table
from cotrain.grading.short_answers import exact_match, f1
from cotrain.tasks.answers.short import Task
from cotrain.tasks.answers.squad import to_reading
from cotrain.tasks.base import FileLayout, ReadOptions
from cotrain.tasks.text_task import TextTask

_READ = (
    "Answer the question with the fewest words that you can copy from the passage, inside "
    "<answer> </answer>.\n\n"
    "Passage: The old bridge was rebuilt by Dutch masons after a flood in 1784.\n"
    "Question: Who rebuilt the bridge?\n"
    "<answer>Dutch masons</answer>\n\n"
    "{question}\n"
)
_LABEL = re.compile(r"\A(?:the )?(?:final )?answer(?: is\b:?|:)\s*", re.IGNORECASE)


class ReadingTask(Task):
    layout: FileLayout = "reading"
    prompt = _READ
    openings: Mapping[str, str] = OPENING | {GENERATOR: "<answer>"}

    @staticmethod
    def problems(table: Table, options: ReadOptions) -> list[Problem]:
        return to_reading(table, options.columns, options.passages, options.need_answers)

    def answer(self, problem: Problem, response: str, truncated: bool = False) -> str | None:
        """Return the last answer block, or else all that a finished turn says after thinking."""
        if spans := block_spans(response, "answer"):
            return response[slice(*spans[-1])] or None
        said = response.rpartition("</think>")[2].rpartition("<answer>")[2].strip()
        return None if truncated or "<think>" in said else _LABEL.sub("", said) or None

    def is_right(self, problem: Problem, answer: str) -> bool:
        return exact_match(answer, problem.answers)

    def demonstration(self, problem: Problem) -> str | None:
        return TextTask.demonstration(self, problem)  # unchecked: "the" alone matches nothing

    def answer_scores(self, problem: Problem, answer: str | None) -> dict[str, float]:
        return {"em": exact_match(answer, problem.answers), "f1": f1(answer, problem.answers)}

    def means(self, problem: Problem, response: Completion, answer: str | None) -> bool:
        own = self.answer(problem, response.text, response.truncated)
        return answer is not None and exact_match(own, [answer])
