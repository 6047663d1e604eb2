"""What the methods share whose roles answer a question by searching."""

import asyncio
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import PositiveInt

from cotrain.config.base import Section
from cotrain.core.dialogue import Dialogue, Search
from cotrain.core.passages import Passage, Query
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Voice
from cotrain.core.schedule import Step
from cotrain.core.turns import Completion, Turn
from cotrain.core.votes import parties
from cotrain.grading.short_answers import exact_match, f1
from cotrain.methods.base import VOTER, RoundMethod
from cotrain.tasks.formats import last_block
from cotrain.tasks.qa import REASONER, QaTask, inert
from cotrain.tasks.tutor import Tutor

SEARCH = "search"  # the tool from a Query to passages
TOKEN_ENDS = "token ends"  # the tool from a role and a text to where each of its tokens ends

REMINDER = (
    "That was neither a search nor an answer. "
    "Write <search>a query</search> or <answer>the answer</answer>."
)


class SearchRules(Section):
    """The options that shape a dialogue. Evaluation and SFT depend on these, and on no others."""

    search_turns: PositiveInt = 5
    """Turns in which the reasoner may search. One more follows, in which it may only answer."""
    top_k: PositiveInt = 3
    """Passages for each search."""
    passage_words: PositiveInt | None = None
    """Show only so many words of a passage."""


class DialogueMethod(RoundMethod):
    Rules: ClassVar[type[SearchRules]] = SearchRules  # a base class of `Options`
    answering_roles: ClassVar[tuple[str, ...]] = (REASONER,)
    label_sources: ClassVar = ("gold", "vote")
    task: QaTask
    options: SearchRules

    @classmethod
    def voices(cls, task: QaTask) -> dict[str, Voice]:
        return cls.own_voices_in(task)

    def user_tools(self) -> Sequence[str]:
        """Names under the study's `tools`."""
        return ()

    @abstractmethod
    async def converse(self, dialogue: Dialogue) -> None:
        """Play one dialogue to its end, without looking at the gold answer."""

    async def conclude(self, dialogue: Dialogue) -> str | None:
        """The answer that is evaluated."""
        return dialogue.answers.get(REASONER)

    @abstractmethod
    def reward(self, dialogue: Dialogue) -> None:
        """Put each context's reward on its last turn."""

    @abstractmethod
    def demonstrate(self, dialogue: Dialogue, role: str, prompt: Prompt, tutor: Tutor) -> str:
        """The role's next turn, for SFT."""

    async def play(self, episode: Episode, step: Step) -> None:
        dialogues = [
            Dialogue(episode, trained_on=True) for _ in range(self.electorate(self.samples))
        ]
        await asyncio.gather(*map(self.converse, dialogues))
        if self.labels == "vote":
            _vote(episode, dialogues)
        for spare in (turn for dialogue in dialogues[self.samples :] for turn in dialogue.turns):
            spare.role = VOTER
        for dialogue in dialogues[: self.samples]:
            dialogue.turns_of(REASONER)[-1].notes |= {
                "searches": len(dialogue.searches),
                "empty_searches": sum(not search.passages for search in dialogue.searches),
                "overflow": overflowed(dialogue),
                "shortened_passages": sum(search.shortened for search in dialogue.searches),
            }
            self.reward(dialogue)

    def is_right(self, problem: Problem, response: Completion) -> bool:
        return exact_match(response.text or None, problem.answers)

    async def search(self, dialogue: Dialogue, query: str, new_only: bool = False) -> list[Passage]:
        rules = self.options
        shown = dialogue.passages if new_only else []
        whole = await dialogue.episode.use(SEARCH, Query(query, rules.top_k + len(shown)))
        cut = ((passage, _as_shown(passage, rules.passage_words)) for passage in whole)
        chosen = [pair for pair in cut if pair[1] not in shown][: rules.top_k]
        shortened = sum(len(new.text.split()) < len(old.text.split()) for old, new in chosen)
        dialogue.searches.append(Search(query, [passage for _, passage in chosen], shortened))
        return dialogue.searches[-1].passages


def read_move(dialogue: Dialogue, turn: Turn) -> str | None:
    """The query of a reasoner's turn, unless the turn answers. Only its own words are read."""
    query, answer = (last_block(turn.text, tag) for tag in ("search", "answer"))
    turn.notes["parse_failure"] = not (query or answer)
    if answer:
        dialogue.answers[turn.role] = answer
    return None if answer else query


def is_over(dialogue: Dialogue) -> bool:
    """No context is ever cut, so a reasoner that has filled its own can say no more."""
    latest = dialogue.turns_of(REASONER)[-1]
    return REASONER in dialogue.answers or latest.completion.finish == "overflow"


def overflowed(dialogue: Dialogue) -> bool:
    return any(turn.completion.finish == "overflow" for turn in dialogue.turns)


def graded(dialogue: Dialogue, role: str) -> Turn:
    """The role's last turn, with notes on how good its answer is."""
    answer, golds = dialogue.answers.get(role), dialogue.episode.problem.answers
    turn = dialogue.turns_of(role)[-1]
    turn.notes |= {"correct": exact_match(answer, golds), "f1": f1(answer, golds)}
    return turn


def _vote(episode: Episode, dialogues: Sequence[Dialogue]) -> None:
    """The reasoners' most common answer takes the place of the gold one."""
    answers = filter(None, (dialogue.answers.get(REASONER) for dialogue in dialogues))
    ranked = parties(answers, lambda one, other: exact_match(one, [other]))
    episode.problem = replace(episode.problem, answer=ranked[0][0] if ranked else None)
    for dialogue in dialogues:
        claim = Completion(dialogue.answers.get(REASONER, ""), "stop")
        dialogue.turns_of(REASONER)[-1].labelled = claim


def score(last: Turn, measure: Literal["em", "f1"]) -> float:
    return float(last.notes["correct" if measure == "em" else "f1"])


def _as_shown(passage: Passage, limit: int | None) -> Passage:
    text = inert(passage.text)
    return replace(passage, text=" ".join(text.split()[:limit]) if limit else text)
