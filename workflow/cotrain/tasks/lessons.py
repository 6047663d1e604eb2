"""What SFT's rows are made from. A demonstration goes through the code that responds.

So each role is taught in exactly the contexts that it will later be given.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from cotrain.core.credit import group_by
from cotrain.core.examples import Example
from cotrain.core.play import Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role, column_slots
from cotrain.core.segments import Segment
from cotrain.core.turns import Completion, Request, Turn

if TYPE_CHECKING:
    from cotrain.engines.renderer import Renderer

Examples = dict[str, list[Example]]  # by role


class Demonstrator(Protocol):
    async def respond(self, episode: Episode) -> Turn: ...

    def demonstrate(self, episode: Episode, role: str, prompt: Prompt) -> str | None: ...


@dataclass(frozen=True)
class Lesson:
    prompts: Mapping[str, Prompt]  # by role, or in an environment by level
    renderer: "Renderer"
    problems: Sequence[Problem] = ()
    method: Demonstrator | None = None  # unless the task's own roles are taught
    tools: Mapping[str, Tool] = field(default_factory=dict)
    titles: Mapping[str, str] | None = None  # of supporting passages by id, if it searches
    critiques: Sequence[Mapping[str, Any]] = ()
    segments: Sequence[Segment] = ()
    wanted: int | None = None  # rows of at most `max_length` tokens, if fewer than all will do
    max_length: int = sys.maxsize

    @cached_property
    def roles(self) -> dict[str, Role]:
        columns = {name for problem in self.problems for name in problem.columns}
        return {
            name: Role(
                own, "", name, 0, columns=tuple(columns.intersection(column_slots(own.text)))
            )
            for name, own in self.prompts.items()
        }

    def example(self, role: str, problem: Problem, target: str, **fields: str) -> Example:
        return self.renderer.example(self.roles[role].prompt_for(problem, fields), target)

    def demonstrations(
        self, problems: Sequence[Problem], info: Callable[[Problem], dict[str, Any]] = lambda _: {}
    ) -> list[Episode]:
        """Run the method's `respond` with its demonstrations in place of a sampler."""
        method = self.method
        assert method is not None

        async def play(episode: Episode) -> Episode:
            async def write(request: Request) -> Completion:
                with_gold = replace(branch, problem=episode.problem)
                text = method.demonstrate(with_gold, request.policy, request.prompt)
                return self.renderer.force(request, text or "", must_fit=False)

            branch = replace(episode.branch(), submit=write, info=info(episode.problem))
            await method.respond(branch)
            return branch

        branches = play_all(play, problems, self.roles, {}, tools=self.tools)
        return [branch for branch in branches if all(turn.text for turn in branch.turns)]

    def rows_of(self, branches: Iterable[Episode], end_turns: bool) -> Examples:
        """Return one row for each context, perhaps with the tokens that end a turn."""
        examples: Examples = {role: [] for role in self.roles}
        for branch in branches:
            for turns in group_by(branch.turns, lambda turn: turn.sample):
                end = self.renderer.end_of_turn(turns[0].request.prompt) if end_turns else []
                examples[turns[0].role].append(Example.of([t.completion for t in turns], end))
        return examples


def counted(examples: Examples) -> tuple[list[Example], dict[str, int]]:
    counts = {f"{role}_rows": len(own) for role, own in examples.items()}
    return [example for own in examples.values() for example in own], counts
