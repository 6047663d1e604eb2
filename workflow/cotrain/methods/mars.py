"""MARS: Chen et al. 2025, arXiv 2510.04935. Its System 2 is `reasoner`, and System 1 `reader`.

We found no code, and read summaries rather than the paper. Departures: exact match or F1 takes
the place of an LLM judge, and a corpus that of the live web.

We could not confirm the following.

- The tags and prompts are ours, as is the handling of malformed turns.
- The cutting of an oversized document, the reward, and every number in config/papers/mars-8b.yaml
  are recalled.
- The second version's abstract calls the sampling of the reader's turns "advantage-weighted". The
  summaries describe the plain random sampling that is used here.
- That extracts carry no loss in the reasoner's context is our reading of "decoupled gradients".
"""

import asyncio
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from cotrain.config.study import ToolName
from cotrain.core.credit import Advantages, by_problem, group_by, of_role, outcome_advantages
from cotrain.core.passages import SEARCH
from cotrain.core.play import Episode
from cotrain.core.roles import Prompt, Voice
from cotrain.core.schedule import Step
from cotrain.core.seeds import rng
from cotrain.core.tags import last_block
from cotrain.core.turns import Turn
from cotrain.methods import searching
from cotrain.methods.searching import TOKEN_ENDS, DialogueMethod, SearchRules, is_over
from cotrain.tasks.search.dialogue import Dialogue
from cotrain.tasks.search.passages import NOTHING_FOUND, REASONER, block, inert, numbered
from cotrain.tasks.search.task import QaTask
from cotrain.tasks.search.tutor import Tutor

READER = "reader"

_REASON = (
    "Find the answer to a question. Begin each turn by reasoning inside <think> </think>. You may "
    "then call one tool, and say inside <purpose> </purpose> what you want to learn from it. A "
    "reader goes through the results for you, and reports inside <information> </information>. "
    "Once you know, give a few words alone inside <answer> </answer>.\n\n"
    "Tools:\n{tools}\n\nQuestion: {question}\n"
)
_READ = (
    "Write down, inside <extract> </extract>, what these documents say that serves the purpose."
    "\n\n{passages}\n\nPurpose: {purpose}\n"
)
REMINDER = (
    "That was neither a call nor an answer. Call a tool and then write <purpose>what you want to "
    "learn</purpose>, or write <answer>the answer</answer>."
)


class Mars(DialogueMethod):
    """A reasoner calls tools, and a reader distils their results, for one reward (MARS)."""

    class Options(SearchRules):
        search_turns: PositiveInt = 10
        """Turns in which the reasoner may call a tool. One more follows, for the answer alone."""
        top_k: PositiveInt = 10
        """Passages for each search."""
        bin_tokens: PositiveInt = 4096
        """Of documents, in one prompt of the reader."""
        tools: dict[ToolName, str] = Field(default_factory=dict)
        """Besides search: `python` or names under the study's `tools`, each with its argument."""
        reward: Literal["em", "f1"] = "em"
        """Exact match, or F1."""

    roles = (REASONER, READER)
    own_voices: ClassVar = {
        REASONER: Voice(_REASON, "<think>", ("</purpose>", "</answer>")),
        READER: Voice(_READ, "<extract>", "</extract>"),
    }
    options: Options

    def __init__(self, task: QaTask, samples: int, options: Options) -> None:
        super().__init__(task, samples, options)
        self.tools = tuple(options.tools)

    async def converse(self, dialogue: Dialogue) -> None:
        tools = {SEARCH: "a query for passages", **dict(sorted(self.options.tools.items()))}
        listing = "\n".join(f"<{name}>{meaning}</{name}>" for name, meaning in tools.items())
        for calls_left in range(self.options.search_turns, -1, -1):
            turn = await dialogue.speak(REASONER, fields={"tools": listing})
            searching.read_move(dialogue, turn)
            purpose = last_block(turn.text, "purpose")
            tool = max(tools, key=lambda name: turn.text.rfind(f"</{name}>"))
            argument = last_block(turn.text, tool)
            turn.notes["parse_failure"] = not ((purpose and argument) or dialogue.answers)
            if is_over(dialogue) or not calls_left:
                return
            if purpose and argument:
                documents = await self._call(dialogue, tool, argument)
                extracts = await self._read(dialogue, documents, purpose)
                dialogue.tell(REASONER, block("information", extracts or NOTHING_FOUND))
            else:
                dialogue.tell(REASONER, REMINDER)

    async def _call(self, dialogue: Dialogue, tool: str, argument: str) -> list[str]:
        if tool == SEARCH:
            return numbered(await self.search(dialogue, argument))
        return [inert(text) for text in await dialogue.episode.use(tool, argument) if text.strip()]

    async def _read(self, dialogue: Dialogue, documents: Sequence[str], purpose: str) -> str:
        room, use = self.options.bin_tokens, dialogue.episode.use
        policy = dialogue.episode.roles[READER].policy
        ends = await asyncio.gather(*(use(TOKEN_ENDS, (policy, text)) for text in documents))

        async def read(members: Sequence[int]) -> str:
            oversized = len(ends[members[0]]) > room
            text = "\n".join(documents[index] for index in sorted(members))
            text = text[: ends[members[0]][room - 1]] if oversized else text
            fields = {"passages": text, "purpose": inert(purpose)}
            turn = await dialogue.consult(READER, fields=fields)
            turn.notes["cut_document"] = oversized
            extract = turn.text.removeprefix("<extract>").partition("</extract>")[0]
            return inert(extract.strip())

        bins = first_fit_decreasing([len(tokens) for tokens in ends], room)
        return "\n".join(filter(None, await asyncio.gather(*map(read, bins))))

    def reward(self, dialogue: Dialogue) -> None:
        last = searching.graded(dialogue, REASONER)
        for turn in (last, *dialogue.turns_of(READER)):
            turn.rewards = {"outcome": searching.score(last, self.options.reward)}

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        reading = [turn for turn in turns if turn.role == READER and turn.completion.token_ids]
        advantages = outcome_advantages(of_role(turns, REASONER), by_problem)
        for group in group_by(reading, by_problem):
            scored = outcome_advantages(group, by_problem)  # over all bins, and only then resampled
            chance = rng(step.seed, "balance", group[0].problem_id)
            copies = Counter(resample(len(group), self.samples, chance))
            for index, turn in enumerate(group):
                turn.notes["copies"] = copies[index]
                for copy in range(copies[index]):
                    advantages[replace(turn) if copy else turn] = scored[turn]
        return advantages

    def demonstrate(self, episode: Episode, role: str, prompt: Prompt) -> str:
        dialogue = Dialogue.of(episode)
        tutor: Tutor = episode.info["tutor"]
        if role == READER:
            shown = [p for p in dialogue.searches[-1].passages if p.text in prompt.text]
            return f"<extract>{tutor.gist(tutor.choose(shown))}</extract>"
        move = tutor.move(dialogue.searches, prompt.observation)
        return f"{move.text} <purpose>{move.purpose}</purpose>" if move.query else move.text


def first_fit_decreasing(sizes: Sequence[int], room: int) -> list[list[int]]:
    """Pack indices into bins. What is larger than `room` gets a bin of its own."""
    bins: list[list[int]] = []
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        fitting = (b for b in bins if sum(sizes[other] for other in b) + sizes[index] <= room)
        if (chosen := next(fitting, None)) is None:
            bins.append(chosen := [])
        chosen.append(index)
    return bins


def resample(have: int, want: int, chance: random.Random) -> list[int]:
    """Choose `want` indices: some are dropped at random, or all are kept and some repeated."""
    if have >= want:
        return chance.sample(range(have), want)
    return [*range(have), *chance.choices(range(have), k=want - have)]
