"""The unit of data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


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
    choices: tuple[str, ...] = ()  # the texts that `question` lists; `answer` is then a letter
    tests: tuple[str, ...] = ()  # Python snippets that a right program runs without an error
    test_setup: str | None = None  # Python that the tests need besides the program
    entry_point: str | None = None  # the function to complete, if `question` is its source
    messages: tuple[tuple[str, str], ...] = ()  # the chat before the question: who spoke, and what
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # `data.columns.keep`

    @property
    def answers(self) -> tuple[str, ...]:
        return () if self.answer is None else (self.answer, *self.aliases)

    @property
    def has_gold(self) -> bool:
        return self.answer is not None or bool(self.tests)

    def without_gold(self, named: Collection[str] = ()) -> "Problem":
        """Return only what a solver is shown: of the further columns, those that a prompt names."""
        return Problem(
            id=self.id,
            question=self.question,
            subset=self.subset,
            choices=self.choices,
            entry_point=self.entry_point,
            messages=self.messages,
            columns={name: text for name, text in self.columns.items() if name in named},
        )
