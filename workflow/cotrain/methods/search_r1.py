"""The single-role baseline for question answering with search."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import PositiveInt

from cotrain.core.credit import Advantages, by_problem, of_role, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.roles import Prompt, Voice
from cotrain.core.schedule import Step
from cotrain.core.turns import Turn
from cotrain.methods import searching
from cotrain.methods.searching import REMINDER, DialogueMethod, SearchRules, is_over, read_move
from cotrain.tasks.search.dialogue import Dialogue
from cotrain.tasks.search.passages import REASONER, block, listed
from cotrain.tasks.search.tutor import Tutor

_REASON = (
    "Find the answer to a question. Begin each turn by reasoning inside <think> </think>. To look "
    "something up, write <search>a query</search>, and passages will follow inside <information> "
    "</information>. Once you know, give a few words alone inside <answer> </answer>.\n\n"
    "Question: {question}\n"
)


class SearchR1(DialogueMethod):
    """One reasoner that searches, rewarded for its answer (Search-R1).

    Jin et al. 2025, arXiv 2503.09516, in its GRPO variant. Departures: sampled token ids are kept
    from turn to turn, no context is cut, and the prompt is our own.
    """

    class Options(SearchRules):
        search_turns: PositiveInt = 4
        """Turns in which the reasoner may search. One more follows, in which it may only answer."""
        reward: Literal["em", "f1"] = "em"
        """Exact match, or F1."""

    roles = (REASONER,)
    own_voices: ClassVar = {REASONER: Voice(_REASON, "<think>", ("</search>", "</answer>"))}
    options: Options

    async def converse(self, dialogue: Dialogue) -> None:
        for searches_left in range(self.options.search_turns, -1, -1):
            query = read_move(dialogue, await dialogue.speak(REASONER))
            if is_over(dialogue) or not searches_left:
                return
            if query:
                passages = await self.search(dialogue, query)
                dialogue.tell(REASONER, block("information", listed(passages)))
            else:
                dialogue.tell(REASONER, REMINDER)

    def reward(self, dialogue: Dialogue) -> None:
        last = searching.graded(dialogue, REASONER)
        last.rewards = {"outcome": searching.score(last, self.options.reward)}

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        return outcome_advantages(of_role(turns, REASONER), by_problem)

    def demonstrate(self, episode: Episode, role: str, prompt: Prompt) -> str:
        dialogue = Dialogue.of(episode)
        tutor: Tutor = episode.info["tutor"]
        return tutor.move(dialogue.searches, prompt.observation).text
