"""One rollout in which roles take turns and search, each in a conversation of its own."""

from dataclasses import dataclass, field, replace
from typing import Any

from cotrain.core.conversation import Conversation
from cotrain.core.credit import of_role
from cotrain.core.passages import SEARCH, Passage, Query
from cotrain.core.play import Episode
from cotrain.core.turns import Turn
from cotrain.tasks.search.passages import inert


@dataclass(frozen=True)
class Search:
    query: str
    passages: list[Passage]  # as they were shown
    shortened: int = 0  # how many of them lost their end


@dataclass(eq=False)
class Dialogue:
    episode: Episode  # a branch
    answering_roles: tuple[str, ...] = ()
    trained_on: bool = False
    searches: list[Search] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)  # by role, the latest that it gave
    _conversations: dict[str, Conversation] = field(default_factory=dict)

    @classmethod
    def of(cls, episode: Episode) -> "Dialogue":
        dialogue: Dialogue = episode.info.setdefault("dialogue", cls(episode))
        return dialogue

    def tell(self, role: str, text: str) -> None:
        self._conversation(role).observe(f"\n{text}\n")

    async def speak(self, role: str, opening: str | None = None, **first: Any) -> Turn:
        return await self._conversation(role).speak(parent=self._last, opening=opening, **first)

    async def consult(self, role: str, **asking: Any) -> Turn:
        """Return a turn in a fresh context."""
        (turn,) = await self.episode.ask(role, parent=self._last, **asking)
        return turn

    async def search(
        self, query: str, count: int, words: int | None = None, new_only: bool = False
    ) -> list[Passage]:
        """Return `count` passages, each cut to so many `words`."""
        shown = self.passages if new_only else []
        whole = await self.episode.use(SEARCH, Query(query, count + len(shown)))
        cut = ((passage, _as_shown(passage, words)) for passage in whole)
        chosen = [pair for pair in cut if pair[1] not in shown][:count]
        shortened = sum(len(new.text.split()) < len(old.text.split()) for old, new in chosen)
        self.searches.append(Search(query, [passage for _, passage in chosen], shortened))
        return self.searches[-1].passages

    def turns_of(self, role: str) -> list[Turn]:
        return of_role(self.episode.turns, role)

    @property
    def passages(self) -> list[Passage]:
        return [passage for search in self.searches for passage in search.passages]

    def counts(self) -> dict[str, int]:
        return {
            "empty_searches": sum(not search.passages for search in self.searches),
            "overflow": any(turn.overflowed for turn in self.episode.turns),
            "shortened_passages": sum(search.shortened for search in self.searches),
        }

    @property
    def _last(self) -> Turn | None:
        return self.episode.turns[-1] if self.episode.turns else None

    def _conversation(self, role: str) -> Conversation:
        return self._conversations.setdefault(role, Conversation(self.episode, role))


def _as_shown(passage: Passage, limit: int | None) -> Passage:
    text = inert(passage.text)
    return replace(passage, text=" ".join(text.split()[:limit]) if limit else text)
