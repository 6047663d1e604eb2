"""One role at work on one goal, in a context of its own."""

from dataclasses import dataclass, field, replace

from cotrain.core.play import Episode
from cotrain.core.roles import Prompt
from cotrain.core.turns import Transition, Turn


@dataclass(eq=False)
class Thread:
    episode: Episode
    role: str
    goal: str
    parent: Turn | None = None
    turns: list[Turn] = field(default_factory=list)

    async def speak(self, heard: str, dictated: str | None = None) -> Turn:
        """Stored experience is `dictated`."""
        episode = self.episode if dictated is None else self.episode.dictating(self.role, dictated)
        self.turns.append(await self._next(episode, heard))
        return self.turns[-1]

    async def link(self, sequel: str | None) -> None:
        """Make its turns transitions for a critic. A `sequel` is heard next, if it was cut off."""
        following = [turn.completion for turn in self.turns[1:]]
        last = None
        if sequel is not None:
            unrecorded = replace(self.episode.dictating(self.role, ""), turns=[])
            last = (await self._next(unrecorded, sequel)).completion
        for turn, after in zip(self.turns, [*following, last], strict=True):
            # A context that is too long to read ends the thread, as it would in play.
            turn.transition = Transition(after if after and after.finish != "overflow" else None)
        if self.overflowed:
            self.turns[-1].transition = None

    @property
    def overflowed(self) -> bool:
        return bool(self.turns) and self.turns[-1].completion.finish == "overflow"

    async def _next(self, episode: Episode, heard: str) -> Turn:
        if not self.turns:
            fields = {"question": self.goal}
            (turn,) = await episode.ask(self.role, parent=self.parent, fields=fields, heard=heard)
            return turn
        prompt = Prompt("", episode.roles[self.role].prompt.opening, heard=heard)
        turn = await episode.resume(self.turns[-1], prompt, self.parent)
        turn.first = None  # each turn has a reward and a weight of its own
        return turn
