"""Dialogues for supervised tuning. A tutor plays the method itself, with real searches.

So each role is taught in exactly the contexts that it will later be given.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from cotrain.core.credit import group_by
from cotrain.core.dialogue import Dialogue
from cotrain.core.play import Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.turns import Completion, Request
from cotrain.engines.codec import Codec
from cotrain.engines.learning.examples import Example
from cotrain.methods.searching import DialogueMethod
from cotrain.tasks.qa import REASONER
from cotrain.tasks.tutor import Tutor


@dataclass(frozen=True)
class Demonstrator:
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
                ids = self.codec.encode_more(text.removeprefix(prompt.opening))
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
