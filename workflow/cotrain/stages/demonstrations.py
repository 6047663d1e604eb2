"""Supervised rows for roles that speak many times. They go through the code that plays.

So each role is taught in exactly the contexts that it will later be given.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from cotrain.core.credit import group_by
from cotrain.core.dialogue import Dialogue
from cotrain.core.play import DICTATE, Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.segments import Segment
from cotrain.core.turns import Completion, Request
from cotrain.engines.codec import Codec
from cotrain.engines.learning.examples import Example
from cotrain.methods.acting import retell
from cotrain.methods.searching import DialogueMethod
from cotrain.stages.toolbox import dictation
from cotrain.tasks.agents import AgentTask
from cotrain.tasks.qa import REASONER
from cotrain.tasks.tutor import Tutor

SEGMENTS_AT_ONCE = 256  # each turn holds its whole context, which adds up in a long episode


@dataclass(frozen=True)
class Demonstrator:
    """A tutor plays a searching method, with real searches."""

    method: DialogueMethod
    prompts: Mapping[str, Prompt]
    codec: Codec
    tools: Mapping[str, Tool]

    def examples(
        self, problems: Sequence[Problem], tutor_of: Callable[[Problem], Tutor]
    ) -> dict[str, list[Example]]:
        """By role. A dialogue whose searches do not justify its answer is left out."""
        kept: dict[str, Dialogue] = {}

        async def play(episode: Episode) -> None:
            tutor = tutor_of(episode.problem)

            async def write(request: Request) -> Completion:
                prompt = request.prompt
                text = self.method.demonstrate(dialogue, request.policy, prompt, tutor)
                ids = self.codec.encode_target(prompt, text)
                return Completion(text, "stop", self.codec.encode(prompt, request.history), ids)

            dialogue = Dialogue(replace(episode, submit=write))
            await self.method.converse(dialogue)
            await self.method.conclude(dialogue)
            if REASONER in dialogue.answers and tutor.is_grounded(dialogue.searches):
                kept[episode.problem.id] = dialogue

        roles = {name: Role(prompt, "", name, 0) for name, prompt in self.prompts.items()}
        play_all(play, problems, roles, {}, temperature=0, seed=0, tools=self.tools)
        examples: dict[str, list[Example]] = {role: [] for role in roles}
        for dialogue in (kept[problem.id] for problem in problems if problem.id in kept):
            for turns in group_by(dialogue.turns, lambda turn: turn.sample):
                examples[turns[0].role].append(Example.of([turn.completion for turn in turns]))
        return examples


def segment_examples(
    segments: Sequence[Segment], task: AgentTask, prompts: Mapping[str, Prompt], codec: Codec
) -> list[Example]:
    """In order, without those that the model's context cannot hold. `prompts` are by level."""
    examples: dict[int, Example] = {}

    async def play(episode: Episode) -> None:
        segment = segments[place := int(episode.problem.id)]
        thread = await retell(episode, task, segment.level, segment)
        if not thread.overflowed:
            examples[place] = Example.of([turn.completion for turn in thread.turns])

    roles = {level: Role(prompt, "", level, 0) for level, prompt in prompts.items()}
    tools = {DICTATE: dictation(lambda level: codec)}
    for start in range(0, len(segments), SEGMENTS_AT_ONCE):
        places = range(start, min(start + SEGMENTS_AT_ONCE, len(segments)))
        problems = [Problem(str(place), "") for place in places]
        play_all(play, problems, roles, {}, temperature=0, seed=0, tools=tools)
    return [examples[place] for place in sorted(examples)]
