"""The lab's task: chains of additions and subtractions modulo a small number.

    question  a: 3 + 9 b: - 4
    solution  a: 3 + 9 = 1 b: 1 - 4 = 8
    critique  a: 3 + 9 = 1 is 1 ok b: 1 - 4 = 8 is 8 ok

Steps are named and self-contained, and a critique restates and recomputes each before judging
it. A model of a few hundred thousand weights cannot learn to verify anything less local.
"""

import random
import re
from string import ascii_lowercase
from typing import NamedTuple

from cotrain.config.data import Arithmetic
from cotrain.core.problem import Problem
from cotrain.core.seeds import rng
from cotrain.tasks.formats import EVALUATOR, GENERATOR, format_critique, format_solution
from cotrain.tasks.math import MathTask

WORD = r"</?[a-z]+>|[A-Za-z]+:?|\d+|\S"  # what the lab's tokenizer takes as one token

_START = re.compile(r"\d+")
_OPERATION = re.compile(r"([+-]) (\d+)")
_STEP = re.compile(r"([a-z]): (\d{1,4}) ([+-]) (\d{1,4}) = (\d{1,4})")


class Step(NamedTuple):
    name: str
    left: int
    sign: str
    right: int
    claim: int

    def __str__(self) -> str:
        return f"{self.name}: {self.left} {self.sign} {self.right} = {self.claim}"


class ArithmeticTask(MathTask):
    def __init__(self, settings: Arithmetic) -> None:
        self.settings = settings
        self._names = ascii_lowercase[: settings.steps]

    def prompts(self) -> dict[str, str]:
        return {GENERATOR: "{question} ", EVALUATOR: "{question} {response} "}

    def vocabulary(self) -> list[str]:
        tags = ("think", "answer", "evaluate", "verify")
        return [
            *(f"<{slash}{tag}>" for tag in tags for slash in ("", "/")),
            *("+", "-", "=", "is", "ok", "no", "correct", "wrong"),
            *(f"{name}:" for name in self._names),
            *map(str, range(self.settings.modulus)),
        ]

    def problems(self, seed: int) -> list[Problem]:
        wanted, modulus = self.settings.problems, self.settings.modulus
        chance = rng(seed, "arithmetic")
        questions: dict[str, None] = {}
        while len(questions) < wanted:
            parts = [f"{chance.choice('+-')} {chance.randrange(modulus)}" for _ in self._names]
            parts[0] = f"{chance.randrange(modulus)} {parts[0]}"
            named = zip(self._names, parts, strict=True)
            questions[" ".join(f"{name}: {part}" for name, part in named)] = None
        worked = {question: self._work(question) for question in questions}
        return [
            Problem(f"arithmetic-{index}", question, str(steps[-1].claim), _join(steps))
            for index, (question, steps) in enumerate(worked.items())
        ]

    def attempt(self, problem: Problem, slip_rate: float, chance: random.Random) -> str:
        """A solution that gets each step wrong with probability `slip_rate`, and carries on."""
        steps = self._work(problem.question, slip_rate, chance)
        return format_solution(_join(steps), str(steps[-1].claim))

    def demonstration(self, problem: Problem) -> str:
        return self.attempt(problem, self.settings.slip_rate, rng("slips", problem.id))

    def critique(self, problem: Problem, response: str, truncated: bool = False) -> str:
        """Recompute each step. The verdict covers the sums alone, so it can be untrue."""
        steps = parse_steps(response)
        checks = [(step, self._compute(step.left, step.sign, step.right)) for step in steps]
        text = " ".join(
            f"{s} is {value} {'ok' if value == s.claim else 'no'}" for s, value in checks
        )
        complete = len(steps) == self.settings.steps and not truncated
        return format_critique(text, complete and all(value == s.claim for s, value in checks))

    def _compute(self, left: int, sign: str, right: int) -> int:
        return (left + right if sign == "+" else left - right) % self.settings.modulus

    def _work(
        self, question: str, slip_rate: float = 0, chance: random.Random | None = None
    ) -> list[Step]:
        value = int(_START.findall(question)[0])
        steps = []
        for name, (sign, right) in zip(self._names, _OPERATION.findall(question), strict=True):
            claim = self._compute(value, sign, int(right))
            if chance and chance.random() < slip_rate:
                claim = self._compute(claim, "+", chance.randrange(1, self.settings.modulus))
            steps.append(Step(name, value, sign, int(right), claim))
            value = claim
        return steps


def parse_steps(response: str) -> list[Step]:
    return [
        Step(name, int(left), sign, int(right), int(claim))
        for name, left, sign, right, claim in _STEP.findall(response)
    ]


def _join(steps: list[Step]) -> str:
    return " ".join(map(str, steps))
