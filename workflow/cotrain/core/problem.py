"""The unit of data."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    question: str
    answer: str | None = None  # the gold final answer, as text
    solution: str | None = None  # the worked solution, without the final answer's marker
    aliases: tuple[str, ...] = ()  # further gold answers
    subset: str | None = None  # of a mixed set, the part that it is reported under
    supporting_ids: tuple[str, ...] = ()  # of the passages that its answer rests on,
    supporting_titles: tuple[str, ...] = ()  # or else their titles

    @property
    def answers(self) -> tuple[str, ...]:
        return () if self.answer is None else (self.answer, *self.aliases)
