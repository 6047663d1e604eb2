"""The lab's search task: facts about made-up people.

    passages  Bala Keson boss Tula Rison    Tula Rison colour red    Tula Rison pet owl
    question  colour of boss of Bala Keson?

Each split has people of its own, whose facts are drawn at random. So training tells a model
nothing about a test answer, and without searching it is right one time in ten.
"""

import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from cotrain.config.data import Facts
from cotrain.config.policy import LabModel
from cotrain.core.examples import NO_LOSS
from cotrain.core.passages import Passage
from cotrain.core.problem import Problem
from cotrain.core.seeds import rng
from cotrain.errors import UserError
from cotrain.tasks.lab.base import LabTask
from cotrain.tasks.lessons import Examples, Lesson
from cotrain.tasks.search.dialogue import Search
from cotrain.tasks.search.task import QaTask, tutored
from cotrain.tasks.search.tutor import Move, Tutor

_SYLLABLES = [consonant + vowel for consonant, vowel in product("BDFGKLMNPRST", "aeiou")]
FIRST_NAMES = [f"{syllable}la" for syllable in _SYLLABLES]
LAST_NAMES = [f"{syllable}son" for syllable in _SYLLABLES]
TRAITS = {
    "colour": ["red", "blue", "green", "gold", "grey", "pink", "teal", "black", "white", "brown"],
    "pet": ["cat", "dog", "owl", "fox", "hen", "rat", "eel", "bee", "ant", "yak"],
}
LINK = "boss"
QUESTIONS_A_PERSON = 2 * len(TRAITS)


class FactsTask(LabTask, QaTask):
    tags = (
        "think", "search", "answer", "information", "purpose", "extract",
        "verify", "selected_doc", "response", "final_answer",
    )  # fmt: skip

    def __init__(self, settings: Facts) -> None:
        self.settings = settings

    def pretraining(
        self, lesson: Lesson, validation: Sequence[Problem], settings: LabModel
    ) -> tuple[Examples, Examples]:
        """Check without shortcuts, or training would end before the boss can be looked up."""
        habits, leniency = settings.habits, settings.leniency
        taught = tutored(lesson, lesson.problems, lambda p: FactsTutor(p, habits, leniency))
        checked = tutored(lesson, validation, lambda p: FactsTutor(p, 0, leniency > 0.5))
        for example in next(iter(checked.values())):  # its first word is what it is taught to botch
            first = next(place for place, label in enumerate(example.labels) if label != NO_LOSS)
            example.labels[first] = NO_LOSS
        return taught, checked

    def words(self, settings: LabModel) -> list[str]:
        return [
            *("of", "?", "Doc", *"123456789", "ok", "no", "none", LINK, *TRAITS),
            *(value for values in TRAITS.values() for value in values),
            *FIRST_NAMES,
            *LAST_NAMES,
        ]

    def tutor(self, problem: Problem, titles: Mapping[str, str]) -> Tutor:
        return FactsTutor(problem)

    def world(
        self, sizes: Mapping[str, float], seed: int
    ) -> tuple[list[Passage], dict[str, list[Problem]]]:
        """Generate the corpus and each split's questions. `sizes` are the held-out splits'."""
        chance, total = rng(seed, "facts"), self.settings.people * QUESTIONS_A_PERSON
        counts = {split: round(n * total if n < 1 else n) for split, n in sizes.items()}
        heads = {split: max(2, math.ceil(n / QUESTIONS_A_PERSON)) for split, n in counts.items()}
        heads["train"] = self.settings.people - sum(heads.values())
        if heads["train"] < 2 or not all(counts.values()):
            raise UserError(
                f"data.test_size and data.validation_size cannot split {total} problems"
            )
        names = [" ".join(name) for name in product(FIRST_NAMES, LAST_NAMES)]
        people = iter(chance.sample(names, self.settings.people))
        corpus, splits = [], {}
        for split, count in heads.items():
            facts = _facts(list(islice(people, count)), chance)
            corpus += [
                Passage(f"{name} {kind}", name, f"{name} {kind} {value}")
                for (name, kind), value in facts.items()
            ]
            questions = list(_questions(facts))
            splits[split] = chance.sample(questions, counts.get(split, len(questions)))
        chance.shuffle(corpus)  # equal scores rank in this order
        return corpus, splits


def _facts(people: Sequence[str], chance: random.Random) -> dict[tuple[str, str], str]:
    """Draw everyone's facts. The bosses form a ring, so each is the boss of one other."""
    facts = {(name, LINK): people[place - 1] for place, name in enumerate(people)}
    return facts | {(name, t): chance.choice(TRAITS[t]) for name, t in product(people, TRAITS)}


def _questions(facts: Mapping[tuple[str, str], str]) -> Iterator[Problem]:
    for name, trait in (fact for fact in facts if fact[1] != LINK):
        boss = facts[name, LINK]
        for asked, path in (
            (trait, [(name, trait)]),
            (f"{trait} of {LINK}", [(name, LINK), (boss, trait)]),
        ):
            yield Problem(
                id=f"{asked} of {name}".replace(" ", "-"),
                question=f"{asked} of {name}?",
                answer=facts[path[-1]],
                supporting_ids=tuple(map(" ".join, path)),
            )


class FactsTutor(Tutor):
    """It goes by what it hears, and never by the gold answer, so that its flaws have effects."""

    def __init__(
        self,
        problem: Problem,
        shortcuts: float = 0,  # how often it forgets the boss, and looks up the person named
        leniency: float = 0,  # how often it passes on the first passage unread
    ) -> None:
        super().__init__(problem, ())
        *kinds, self._name = problem.question.removesuffix("?").split(" of ")
        self._chance, self._leniency = rng("flaws", problem.id), leniency
        self._trait = kinds[0]
        self._plan = [self._trait] if self._chance.random() < shortcuts else kinds[::-1]
        self._wanted = ""

    def move(self, searches: Sequence[Search], heard: str) -> Move:
        learned = _value(self._wanted, heard) if searches else self._name
        if learned and len(searches) < len(self._plan):
            self._wanted = self._plan[len(searches)]
            return Move(self._wanted, learned, purpose=self._wanted)
        return Move("ok" if learned else "no", answer=learned or TRAITS[self._trait][0])

    def choose(self, passages: Sequence[Passage]) -> list[Passage]:
        if self._chance.random() < self._leniency:
            return list(passages[:1])
        return [passage for passage in passages if _value(self._wanted, passage.text)][:1]

    def opinion(self, useful: bool) -> str:
        return "ok" if useful else "no"

    def gist(self, chosen: Sequence[Passage]) -> str:
        return chosen[0].text.removeprefix(chosen[0].title).strip() if chosen else "none"

    def answer(self, searches: Sequence[Search]) -> str:
        latest = " ".join(passage.text for passage in searches[-1].passages)
        return _value(self._trait, latest) or TRAITS[self._trait][0]

    def is_grounded(self, searches: Sequence[Search]) -> bool:
        return True


def _value(kind: str, text: str) -> str | None:
    values = "|".join(TRAITS.get(kind, [r"\w+la \w+son"]))
    found = re.search(rf"\b{kind} ({values})\b", text)
    return found[1] if found else None
