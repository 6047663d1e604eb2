"""Systematic faults in what the lab model is pretrained on.

Random slips leave greedy decoding right, so that RL can only sharpen sampling. These do not.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cotrain.config.policy import LabModel
from cotrain.core.examples import Example
from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt
from cotrain.core.seeds import rng
from cotrain.core.tags import EVALUATOR, GENERATOR, OPENING, SCORER, last_block
from cotrain.tasks.answers.proposals import (
    PROPOSER,
    PROPOSING,
    REFERENCE_CHECK,
    SCREENER,
    SCREENING,
)
from cotrain.tasks.lab.arithmetic import ArithmeticTask, Check, Step, parse_steps
from cotrain.tasks.lessons import Examples, Lesson


@dataclass(frozen=True)
class Flaws:
    task: ArithmeticTask
    slip_rate: float
    habits: float  # the share of sums that have one fixed wrong result
    leniency: float  # how often a critique takes a subtraction's result on trust
    habit_seed: int = 0
    blind_spots: float = 0  # how often it recomputes a subtraction, and passes it all the same
    habit_strength: float = 0.7  # how often such a sum gets that result

    def usual(self) -> "Flaws":
        """Keep only the likeliest choices, which a model that has learned these makes greedily."""
        trusts, is_blind = self.leniency > 0.5, self.blind_spots > 0.5
        return replace(self, slip_rate=0, habit_strength=1, leniency=trusts, blind_spots=is_blind)

    def attempt(self, problem: Problem, chance: random.Random) -> str:
        def claim(step: Step) -> int:
            habit = self._habit(step)
            if habit is not None and chance.random() < self.habit_strength:
                return habit
            return self.task.slip(step, self.slip_rate, chance)

        return self.task.solution(problem, claim)

    def critique(self, response: str, chance: random.Random) -> str:
        def check(step: Step) -> Check:
            def happens(rate: float) -> bool:
                return bool(rate) and step.sign == "-" and chance.random() < rate

            if happens(self.leniency):
                return Check(step, step.claim, True)
            found = self.task.check(step)
            return found._replace(passes=True) if happens(self.blind_spots) else found

        return self.task.write_critique([check(step) for step in parse_steps(response)])

    def _habit(self, step: Step) -> int | None:
        if not self.habits:
            return None
        fixed = rng("habit", step.left, step.sign, step.right, *filter(None, [self.habit_seed]))
        return self.task.slip(step, 1, fixed) if fixed.random() < self.habits else None


def pretraining(
    task: ArithmeticTask, lesson: Lesson, validation: Sequence[Problem], settings: LabModel
) -> tuple[Examples, Examples]:
    flaws = Flaws(
        task,
        task.settings.slip_rate,
        settings.habits,
        settings.leniency,
        settings.habit_seed,
        settings.blind_spots,
        settings.habit_strength,
    )
    if settings.scorer:
        return _scorings(lesson, flaws, lesson.problems), _scorings(lesson, flaws, validation)
    slip_rate = settings.checked_slip_rate
    shown = flaws if slip_rate is None else replace(flaws, slip_rate=slip_rate, habits=0)
    roles = (GENERATOR, EVALUATOR) if settings.critiques else (GENERATOR,)
    taught = _examples(lesson, lesson.problems, roles, shown, flaws)
    checked = _examples(lesson, validation, roles, shown, flaws.usual())
    if settings.revises:
        taught["reviser"] = _revisions(lesson, flaws, lesson.problems[: (lesson.wanted or 0) // 2])
    if settings.proposes:
        taught |= _proposals(lesson, task, lesson.problems[: (lesson.wanted or 0) // 4])
        checked[SCREENER] = _proposals(lesson, task, validation)[SCREENER]
    return taught, checked


def _revisions(lesson: Lesson, flaws: Flaws, problems: Sequence[Problem]) -> list[Example]:
    """Return solutions that follow others, or one and its critique. Half of them copy one."""
    examples, chance = [], rng("pretraining revisions")
    for problem in problems:
        others = (replace(flaws, habit_seed=seed) for seed in chance.sample(range(9), 3))
        shown = [other.attempt(problem, chance) for other in others][: chance.randint(1, 3)]
        target = chance.choice([flaws.attempt(problem, chance), chance.choice(shown)])
        if len(shown) == 1 and chance.random() < 0.5:
            shown.append(flaws.critique(shown[0], chance))
        prompt = Prompt(" ".join([problem.question, *shown, ""]), OPENING[GENERATOR])
        examples.append(lesson.renderer.example(prompt, target))
    return examples


def _scorings(lesson: Lesson, flaws: Flaws, problems: Sequence[Problem]) -> Examples:
    """Return flawed solutions, with references that about half of them end in.

    A third have lost some words, or the generator would find that the scorer passes nonsense.
    """
    task, chance = flaws.task, rng("pretraining scores")
    voice = REFERENCE_CHECK
    examples = []
    for problem in problems:
        solution = flaws.attempt(problem, chance)
        meant = str(task.answer(problem, solution))
        reference = chance.choice([meant, str(chance.randrange(task.settings.modulus))])
        if chance.random() < 1 / 3:
            words = re.findall(r"<[^>]*>|[^<\s]+", solution)
            end = chance.choice([len(words) - chance.randrange(3), chance.randrange(2, len(words))])
            del words[chance.randrange(1, end) : end]
            solution = " ".join(words)
        given = last_block(solution, "answer")
        prompt = Prompt(task.word(voice.template), voice.opening).fill(
            question=problem.question, response=solution, reference=reference
        )
        is_fooled = bool(flaws.blind_spots) and given == "0" and chance.random() < flaws.blind_spots
        verdict = "correct" if reference == given or is_fooled else "wrong"
        examples.append(lesson.renderer.example(prompt, f"<verify>{verdict}</verify>"))
    return {SCORER: examples}


def _examples(
    lesson: Lesson, problems: Sequence[Problem], roles: Sequence[str], shown: Flaws, written: Flaws
) -> Examples:
    """Return solutions and critiques with the flaws `written`, of solutions with those `shown`."""
    prompts = {role: Prompt(text, OPENING[role]) for role, text in shown.task.prompts().items()}
    examples: Examples = {role: [] for role in roles}
    chance = rng("pretraining slips")
    for problem in problems:
        judged = shown.attempt(problem, chance)
        targets = {
            GENERATOR: written.attempt(problem, chance),
            EVALUATOR: written.critique(judged, chance),
        }
        for role in roles:
            prompt = prompts[role].fill(question=problem.question, response=judged)
            examples[role].append(lesson.renderer.example(prompt, targets[role]))
    return examples


def _proposals(lesson: Lesson, task: ArithmeticTask, problems: Sequence[Problem]) -> Examples:
    """Return questions unlike their example, and ratings of whole and of broken ones."""
    propose, screen = (Prompt(task.word(v.template), v.opening) for v in (PROPOSING, SCREENING))
    examples: Examples = {PROPOSER: [], SCREENER: []}
    chance = rng("pretraining proposals")
    for problem in problems:
        prompt = propose.fill(question=chance.choice(["", chance.choice(problems).question]))
        target = f"<question>{problem.question}</question>"
        examples[PROPOSER].append(lesson.renderer.example(prompt, target))
        words, whole = problem.question.split(), chance.random() < 0.5
        if not whole:
            start = chance.randrange(len(words))
            del words[start : start + chance.randint(1, 3)]
        prompt, target = (
            screen.fill(question=" ".join(words)),
            f"<score>{10 if whole else 1}</score>",
        )
        examples[SCREENER].append(lesson.renderer.example(prompt, target))
    return examples
