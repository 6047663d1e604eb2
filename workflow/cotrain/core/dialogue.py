"""One rollout in which roles take turns, each with a private context that only ever grows."""

from dataclasses import dataclass, field
from typing import Any

from cotrain.core.passages import Passage
from cotrain.core.play import Episode
from cotrain.core.roles import Prompt
from cotrain.core.turns import Turn


@dataclass(frozen=True)
class Search:
    query: str
    passages: list[Passage]  # as they were shown
    shortened: int = 0  # how many of them lost their end


@dataclass(eq=False)
class Dialogue:
    episode: Episode
    trained_on: bool = False
    turns: list[Turn] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)  # by role, the latest that it gave
    _latest: dict[str, Turn] = field(default_factory=dict)
    _unheard: dict[str, str] = field(default_factory=dict)

    def tell(self, role: str, text: str) -> None:
        """The role finds this in its context when it next speaks. It carries no loss."""
        self._unheard[role] = f"{self._unheard.get(role, '')}\n{text}\n"

    async def speak(self, role: str, opening: str | None = None, **first: Any) -> Turn:
        """The role's next turn. `first` goes to `Episode.ask`, and holds for its later turns."""
        heard = self._unheard.pop(role, "")
        if earlier := self._latest.get(role):
            prompt = Prompt("", opening or self.episode.roles[role].prompt.opening, heard=heard)
            turn = await self.episode.resume(earlier, prompt, parent=self.turns[-1])
            self.turns.append(turn)
        else:
            turn = await self.consult(role, heard=heard, **first)
        self._latest[role] = turn
        return turn

    async def consult(self, role: str, **asking: Any) -> Turn:
        """A turn in a fresh context."""
        parent = self.turns[-1] if self.turns else None
        (turn,) = await self.episode.ask(role, parent=parent, **asking)
        self.turns.append(turn)
        return turn

    def turns_of(self, role: str) -> list[Turn]:
        return [turn for turn in self.turns if turn.role == role]

    @property
    def passages(self) -> list[Passage]:
        return [passage for search in self.searches for passage in search.passages]
