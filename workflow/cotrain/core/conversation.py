"""One role's context, which only grows. What it sampled stays in it as token ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cotrain.core.play import Episode
from cotrain.core.roles import Prompt
from cotrain.core.turns import Transition, Turn


@dataclass(eq=False)
class Conversation:
    episode: Episode
    role: str
    fields: Mapping[str, str] | None = None  # for its first prompt
    one_sample: bool = True  # whether its turns share the sum of their rewards
    turns: list[Turn] = field(default_factory=list)
    _observation: str = ""

    def observe(self, text: str) -> None:
        """Put text from a tool or another role before the next turn. It carries no loss."""
        self._observation += text

    async def speak(
        self,
        message: str = "",
        *,
        parent: Turn | None = None,
        opening: str | None = None,
        forced: str | None = None,
        **first: Any,
    ) -> Turn:
        """Return the role's next turn: a reply to a user's `message`, or more of its last reply.

        `first` goes to `Episode.ask`, and holds for later turns too.
        """
        episode = self.episode if forced is None else self.episode.forcing(forced)
        observation, self._observation = self._observation, ""
        if self.turns:
            usual = episode.roles[self.role].prompt.for_chat(episode.problem.is_chat)
            prompt = replace(usual, text=message) if message else Prompt("")
            prompt = replace(prompt, opening=opening or usual.opening, observation=observation)
            turn = await episode.resume(self.turns[-1], replace(prompt, system=""), parent)
            turn.first = self.turns[0] if self.one_sample else None
        else:
            first |= {"parent": parent, "observation": observation + message}
            first.setdefault("fields", self.fields)
            (turn,) = await episode.ask(self.role, **first)
        self.turns.append(turn)
        return turn

    async def link(self, observation: str | None, parent: Turn | None = None) -> None:
        """Make its turns transitions for a critic. If it was cut off, `observation` came next."""
        last = None
        if observation is not None:
            episode = replace(self.episode, turns=[], _trunks=())
            probe = replace(self, episode=episode, turns=[*self.turns], _observation=observation)
            last = await probe.speak(parent=parent, forced="")
        for turn, after in zip(self.turns, [*self.turns[1:], last], strict=True):
            # A context that is too long to read ends the conversation, as it would in play.
            following = after.completion if after and not after.overflowed else None
            turn.transition = None if turn.overflowed else Transition(following)

    @property
    def overflowed(self) -> bool:
        return bool(self.turns) and self.turns[-1].overflowed
