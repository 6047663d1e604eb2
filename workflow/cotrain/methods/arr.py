"""ARR: Xu et al. 2026, arXiv 2601.04651. Where its code differs, this follows the paper.

The paper leaves some things open, and there we chose as follows.

- λ is 1, a bucket is worth its index, and the bonus needs both answers, all as in the code.
- An entropy trend with one level change is classed by the other change.
- The gold answer is matched by whole words, in passages only, and never for yes or no.

Departures:

- A turn ends at its first closing action tag, and its sampled token ids are kept.
- The verifier has one closing turn, also when the reasoner never answers.
- Every update is on-policy, so there are no minibatches and no dual clip.
- The prompts are our own.
"""

import re
from collections.abc import Sequence
from typing import ClassVar

from pydantic import NonNegativeFloat

from cotrain.core.credit import Advantages, outcome_advantages
from cotrain.core.passages import Passage
from cotrain.core.play import Episode
from cotrain.core.roles import Prompt, Voice
from cotrain.core.schedule import Step
from cotrain.core.tags import last_block
from cotrain.core.turns import Turn
from cotrain.methods.arr_credit import impact, lead, process_advantages
from cotrain.methods.searching import (
    REMINDER,
    DialogueMethod,
    SearchRules,
    graded,
    is_over,
    read_move,
)
from cotrain.tasks.search.dialogue import Dialogue
from cotrain.tasks.search.passages import NOTHING_FOUND, REASONER, block, inert, listed, numbered
from cotrain.tasks.search.tutor import Tutor, holds_answer

VERIFIER = "verifier"
ANSWERER = "answerer"
EPSILON = 1e-6

_REASON = (
    "Find the answer to a question, with a verifier's help. Reason inside <think> </think>. To "
    "look something up, write <search>a query</search>. The verifier then sends a passage and its "
    "advice inside <information> </information>, which you first assess inside <verify> </verify>. "
    "Once you know, give a few words alone inside <answer> </answer>.\n\nQuestion: {question}\n"
)
_VERIFY = (
    "A reasoner is searching for the answer to a question, and you check its work. After each "
    "search, judge the query inside <verify> </verify>, name the best passage as in <selected_doc>"
    "Doc 2</selected_doc> unless the query was poor, and advise inside <response> </response>. "
    "When the reasoner answers, judge that inside <verify> </verify>, and give your own answer in "
    "a few words inside <final_answer> </final_answer>.\n\nQuestion: {question}\n"
)
_CONCLUDE = (
    "A reasoner and a verifier have worked on a question. Read their exchange, and give the "
    "answer in a few words inside <answer> </answer>.\n\nQuestion: {question}\n\n{transcript}\n\n"
)
NO_MOVE = "The reasoner neither searched nor answered."
NO_ANSWER = "The reasoner has stopped without an answer."
VERIFIER_REMINDER = (
    "Until the reasoner answers, write <verify> </verify>, perhaps <selected_doc> </selected_doc> "
    "with the number of a passage, and <response> </response>."
)
_DOC = re.compile(r"(?:doc(?:ument)?\s*)?(\d{1,6})\b.*", re.IGNORECASE | re.DOTALL)


class Arr(DialogueMethod):
    """A reasoner searches, and a verifier filters, advises and competes to answer (ARR)."""

    class Options(SearchRules):
        bonus: NonNegativeFloat = 1
        """λ, for each fifth by which a role's F1 beats the other's. 0 is the paper's ablation."""
        process_advantage: NonNegativeFloat = 1
        """The weight of the verifier's process advantage. 0 is the paper's other ablation."""

    roles = (REASONER, VERIFIER, ANSWERER)
    answering_roles = (REASONER, VERIFIER)
    separate_policies = True
    reward_options = ("bonus", "process_advantage")
    own_voices: ClassVar = {
        REASONER: Voice(_REASON, "<think>", ("</search>", "</answer>")),
        VERIFIER: Voice(_VERIFY, "<verify>", ("</response>", "</final_answer>")),
        ANSWERER: Voice(_CONCLUDE, "<answer>", "</answer>", policy=REASONER, plays="evaluation"),
    }
    options: Options

    async def converse(self, dialogue: Dialogue) -> None:
        opening = None
        for searches_left in range(self.options.search_turns, -1, -1):
            turn = await self._speak(dialogue, REASONER, opening)
            query = read_move(dialogue, turn)
            thought = f"Thought: {inert(last_block(turn.text, 'think') or '')}"
            if is_over(dialogue) or not searches_left:
                break
            if query:
                await self._review_search(dialogue, thought, query)
            else:
                dialogue.tell(REASONER, REMINDER)
                dialogue.tell(VERIFIER, NO_MOVE)
            opening = "<verify>" if query else None
        answer = dialogue.answers.get(REASONER)
        claim = f"Answer: {inert(answer)}" if answer else NO_ANSWER
        dialogue.tell(VERIFIER, block("answer", thought, claim))
        closing = await self._speak(dialogue, VERIFIER)
        closing.notes["parse_failure"] = not last_block(closing.text, "final_answer")

    async def _review_search(self, dialogue: Dialogue, thought: str, query: str) -> None:
        passages = await self.search(dialogue, query, new_only=True)
        found = block("information", thought, f"Query: {inert(query)}", listed(passages))
        dialogue.tell(VERIFIER, found)
        turn = await self._speak(dialogue, VERIFIER)
        selection = _selection(turn.text, passages)
        turn.notes["parse_failure"] = selection is None
        if selection is None:
            dialogue.tell(VERIFIER, VERIFIER_REMINDER)
            dialogue.tell(REASONER, block("information", listed(passages)))
        else:
            shown = selection if passages else NOTHING_FOUND
            dialogue.tell(REASONER, block("information", shown, _feedback(turn)))

    async def _speak(self, dialogue: Dialogue, role: str, opening: str | None = None) -> Turn:
        watched = self.options.process_advantage > 0 and dialogue.trained_on
        turn = await dialogue.speak(role, opening, offsets=watched, entropies=watched)
        if role == VERIFIER and (answer := last_block(turn.text, "final_answer")):
            dialogue.answers[VERIFIER] = answer
        return turn

    async def respond(self, episode: Episode) -> Turn:
        await super().respond(episode)
        dialogue, lines = Dialogue.of(episode), []
        for search, turn in zip(dialogue.searches, dialogue.turns_of(VERIFIER), strict=False):
            lines += [f"Query: {inert(search.query)}", listed(search.passages), _feedback(turn)]
        for role in self.answering_roles:
            lines.append(f"{role.title()}: {inert(dialogue.answers.get(role, 'no answer'))}")
        transcript = "\n".join(filter(None, lines))
        return await dialogue.consult(ANSWERER, fields={"transcript": transcript})

    def reward(self, dialogue: Dialogue) -> None:
        reasoner, verifier = (graded(dialogue, role) for role in self.answering_roles)
        contest = self.options.bonus if len(dialogue.answers) == 2 else 0
        for own, other in ((reasoner, verifier), (verifier, reasoner)):
            bonus = contest * lead(own.notes["f1"], other.notes["f1"])
            own.rewards = {"outcome": own.notes["f1"], "bonus": bonus}
        if weight := self.options.process_advantage * reasoner.notes["f1"]:
            problem, scale = dialogue.episode.problem, weight * impact(dialogue.turns_of(REASONER))
            for search, turn in zip(dialogue.searches, dialogue.turns_of(VERIFIER), strict=False):
                if holds_answer(search.passages, problem):
                    turn.step_rewards = process_advantages(turn, problem.answers, scale)

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        turns = [turn for turn in turns if turn.role in self.roles]
        advantages = outcome_advantages(turns, lambda t: (t.problem_id, t.role), epsilon=EPSILON)
        for turn in turns:
            for token, value in turn.step_rewards:
                advantages[turn][token] += value
        return advantages

    def demonstrate(self, episode: Episode, role: str, prompt: Prompt) -> str:
        dialogue = Dialogue.of(episode)
        tutor: Tutor = episode.info["tutor"]
        searches = dialogue.searches
        if role == ANSWERER:
            return f"<answer>{tutor.answer(searches)}</answer>"
        if role == REASONER:
            move = tutor.move(searches, prompt.observation).text
            assessment = tutor.opinion("(Title: " in prompt.observation)
            return f"<verify>{assessment}</verify> {move}" if searches else move
        if len(dialogue.turns_of(VERIFIER)) == len(searches):
            answer = tutor.answer(searches)
            opinion = tutor.opinion(answer == dialogue.answers.get(REASONER))
            return f"<verify>{opinion}</verify> <final_answer>{answer}</final_answer>"
        chosen = tutor.choose(passages := searches[-1].passages)
        named = (
            f"<selected_doc>Doc {passages.index(chosen[0]) + 1}</selected_doc> " if chosen else ""
        )
        opinion = tutor.opinion(bool(chosen))
        return f"<verify>{opinion}</verify> {named}<response>{tutor.gist(chosen)}</response>"


def _selection(text: str, passages: Sequence[Passage]) -> str | None:
    """Return the passage that a verifier names, "" for none, or None if its turn is malformed."""
    if not (last_block(text, "verify") and last_block(text, "response")):
        return None
    if (name := last_block(text, "selected_doc")) is None:
        return ""
    number = int(match[1]) if (match := _DOC.fullmatch(name)) else 0
    return numbered(passages)[number - 1] if 1 <= number <= len(passages) else None


def _feedback(turn: Turn) -> str:
    said = {tag: last_block(turn.text, tag) for tag in ("verify", "response")}
    return "\n".join(f"{tag.title()}: {inert(text)}" for tag, text in said.items() if text)
