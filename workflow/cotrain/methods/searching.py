"""What the methods share whose roles answer a question by searching."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import PositiveInt

from cotrain.config.base import Section
from cotrain.core.passages import Passage
from cotrain.core.play import Episode
from cotrain.core.schedule import Step
from cotrain.core.tags import last_block
from cotrain.core.turns import Turn
from cotrain.core.votes import answer_clusters
from cotrain.grading.short_answers import exact_match, f1
from cotrain.methods.base import VOTER, Method
from cotrain.tasks.search.dialogue import Dialogue
from cotrain.tasks.search.passages import REASONER
from cotrain.tasks.search.task import QaTask

TOKEN_ENDS = "token ends"  # the tool from a policy and a text to where each of its tokens ends

REMINDER = (
    "That was neither a search nor an answer. "
    "Write <search>a query</search> or <answer>the answer</answer>."
)


class SearchRules(Section):
    """The options that shape a dialogue."""

    search_turns: PositiveInt = 5
    """Turns in which the reasoner may search. One more follows, in which it may only answer."""
    top_k: PositiveInt = 3
    """Passages for each search."""
    passage_words: PositiveInt | None = None
    """Show only so many words of a passage."""


class DialogueMethod(Method, ABC):
    needs = ("corpus",)
    reward_options: ClassVar[tuple[str, ...]] = ("reward",)  # which shape no dialogue
    answering_roles: ClassVar[tuple[str, ...]] = (REASONER,)
    label_sources: ClassVar = ("gold", "vote")
    task: QaTask
    options: SearchRules

    @abstractmethod
    async def converse(self, dialogue: Dialogue) -> None:
        """Play one dialogue to its end, without looking at the gold answer."""

    async def respond(self, episode: Episode) -> Turn:
        await self.converse(dialogue := self._dialogue(episode))
        return dialogue.turns_of(REASONER)[-1]

    def unread_options(self, round_: int) -> set[str]:
        return set() if round_ else {*self.reward_options}

    @abstractmethod
    def reward(self, dialogue: Dialogue) -> None:
        """Put each context's reward on its last turn."""

    async def play(self, episode: Episode, step: Step) -> None:
        count, problem = self.samples_needed(self.samples), episode.problem
        dialogues = [self._dialogue(episode.branch(), trained_on=True) for _ in range(count)]
        await asyncio.gather(*map(self.converse, dialogues))
        lasts = [dialogue.turns_of(REASONER)[-1] for dialogue in dialogues]
        if self.labels == "vote":  # the most common answer takes the place of the gold one
            answers = filter(None, (dialogue.answers.get(REASONER) for dialogue in dialogues))
            ranked = answer_clusters(answers, lambda one, other: exact_match(one, [other]))
            problem = replace(problem, answer=ranked[0][0] if ranked else None)
        for spare in (turn for d in dialogues[self.samples :] for turn in d.episode.turns):
            spare.role = VOTER
        for dialogue, last in zip(dialogues[: self.samples], lasts, strict=False):
            last.labelled = last.completion if self.labels == "vote" else None
            last.notes |= {"searches": len(dialogue.searches), **dialogue.counts()}
            dialogue.episode.problem = problem
            self.reward(dialogue)

    async def search(self, dialogue: Dialogue, query: str, new_only: bool = False) -> list[Passage]:
        return await dialogue.search(
            query, self.options.top_k, self.options.passage_words, new_only
        )

    def _dialogue(self, branch: Episode, trained_on: bool = False) -> Dialogue:
        branch.info["dialogue"] = dialogue = Dialogue(branch, self.answering_roles, trained_on)
        return dialogue


def read_move(dialogue: Dialogue, turn: Turn) -> str | None:
    """Return the query of a reasoner's turn, unless it answers. Only its own words are read."""
    query, answer = (last_block(turn.text, tag) for tag in ("search", "answer"))
    turn.notes["parse_failure"] = not (query or answer)
    if answer:
        dialogue.answers[turn.role] = answer
    return None if answer else query


def is_over(dialogue: Dialogue) -> bool:
    """Return whether the reasoner has answered, or has filled its context, which is never cut."""
    latest = dialogue.turns_of(REASONER)[-1]
    return REASONER in dialogue.answers or latest.overflowed


def graded(dialogue: Dialogue, role: str) -> Turn:
    """Return the role's last turn, with notes on how good its answer is."""
    answer, golds = dialogue.answers.get(role), dialogue.episode.problem.answers
    turn = dialogue.turns_of(role)[-1]
    turn.notes |= {"correct": exact_match(answer, golds), "f1": f1(answer, golds)}
    return turn


def score(last: Turn, measure: Literal["em", "f1"]) -> float:
    return float(last.notes["correct" if measure == "em" else "f1"])
