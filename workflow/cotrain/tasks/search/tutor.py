"""What the roles say in a demonstration. Rules write it, from the gold answer and passages.

The rules search for a supporting passage's title once the question or a found passage has named it,
and otherwise for the question. They select supporting passages, and extract the sentence with the
answer or the next name. Where a problem marks no passages, those with the answer stand in.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cotrain.core.passages import Passage
from cotrain.core.problem import Problem
from cotrain.grading.short_answers import is_yes_or_no, mentions
from cotrain.tasks.search.dialogue import Search

_SENTENCE_END = re.compile(r"(?<=[a-z\d)\"]{2}[.!?])\s+(?=[A-Z\"])")
_QUALIFIER = re.compile(r"\s*\([^()]*\)$")  # as in "Ed Wood (film)"


@dataclass(frozen=True)
class Move:
    """The reasoner's next search, or else its answer."""

    thought: str
    query: str | None = None
    purpose: str = ""
    answer: str = ""

    @property
    def text(self) -> str:
        tag, content = ("search", self.query) if self.query else ("answer", self.answer)
        return f"<think>{self.thought}</think> <{tag}>{content}</{tag}>"


class Tutor:
    """It searches only for names that it has read, so that no demonstration teaches guessing."""

    def __init__(self, problem: Problem, titles: Sequence[str]) -> None:
        self.problem = problem
        self._names = {title: _QUALIFIER.sub("", title) for title in titles}

    def move(self, searches: Sequence[Search], heard: str) -> Move:
        question, found = self.problem.question, self._found(searches)
        read = " ".join([question, *(passage.text for passage in found)])
        seen = {passage.title for passage in found}
        missing = [name for title, name in self._names.items() if title not in seen]
        options = [(f"I should look up {n}.", n) for n in missing if mentions(read, [n])]
        if missing or not found:
            options.append(("I should search for the whole question.", question))
        for thought, query in options:
            if query not in (search.query for search in searches):
                return Move(thought, query, purpose=question)
        return Move("I have read enough.", answer=self.answer(searches))

    def choose(self, passages: Sequence[Passage]) -> list[Passage]:
        """Choose the supporting passages, or where none is marked so, those with the answer."""
        problem = self.problem
        if problem.supporting_ids or problem.supporting_titles:
            return [passage for passage in passages if supports(passage, problem)]
        return [passage for passage in passages if holds_answer([passage], problem)]

    def opinion(self, useful: bool) -> str:
        return "This helps with the question." if useful else "This is of no use."

    def gist(self, chosen: Sequence[Passage]) -> str:
        return " ".join(map(self._key_sentence, chosen)) or "Nothing here is relevant."

    def answer(self, searches: Sequence[Search]) -> str:
        """Return the answer of a role that has seen every passage."""
        return self.problem.answers[0]

    def is_grounded(self, searches: Sequence[Search]) -> bool:
        """Return whether what was found justifies the answer."""
        found = self._found(searches)
        if is_yes_or_no(self.problem.answers):
            return support_recall(found, self.problem) == 1
        return holds_answer(found, self.problem)

    def _found(self, searches: Sequence[Search]) -> list[Passage]:
        return [passage for search in searches for passage in self.choose(search.passages)]

    def _key_sentence(self, passage: Passage) -> str:
        """Choose the sentence with the answer, or the next name to look up, or else the first."""
        sentences = _SENTENCE_END.split(passage.text)
        golds = () if is_yes_or_no(self.problem.answers) else self.problem.answers
        others = [name for title, name in self._names.items() if title != passage.title]
        telling = (s for wanted in (golds, others) for s in sentences if mentions(s, wanted))
        return next(telling, sentences[0])


def supports(passage: Passage, problem: Problem) -> bool:
    return passage.id in problem.supporting_ids or passage.title in problem.supporting_titles


def support_recall(passages: Sequence[Passage], problem: Problem) -> float | None:
    """Return the share of the supporting passages that is among these, if they can be told."""
    has_ids = all(passage.id is not None for passage in passages)
    if has_ids and (wanted := set(problem.supporting_ids)):
        return len(wanted & {passage.id for passage in passages}) / len(wanted)
    if wanted := set(problem.supporting_titles):
        return len(wanted & {passage.title for passage in passages}) / len(wanted)
    return None


def holds_answer(passages: Sequence[Passage], problem: Problem) -> bool:
    golds = () if is_yes_or_no(problem.answers) else problem.answers
    return any(mentions(text, golds) for p in passages for text in (p.title, p.text))
