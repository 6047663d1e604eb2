"""The lab's arithmetic for a team of two, each of whom sees half of a chain.

    question  a: 3 + 1 b: - 4 c: + 2 d: - 1
    halves    a: 3 + 1 b: - 4                c: 0 + 2 d: - 1

The team's answer is the sum of the two results, so neither agent can do without the other. A role
that answers alone sees the whole chain.
"""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase

from cotrain.config.policy import LabModel
from cotrain.core.problem import Problem
from cotrain.core.tags import GENERATOR, format_solution
from cotrain.core.turns import Completion
from cotrain.tasks.lab.arithmetic import ArithmeticTask, parse_steps
from cotrain.tasks.lessons import Examples, Lesson


class HalvesTask(ArithmeticTask):
    team_size = 2

    def team_question(self, problem: Problem, place: int) -> str:
        middle = f"{ascii_lowercase[self.settings.steps // 2]}:"
        first, second = problem.question.split(f" {middle}")
        return f"{middle} 0{second}" if place else first

    def combine(self, problem: Problem, responses: Sequence[Completion]) -> Completion:
        """Add the agents' results. If either has given no number, the team has no answer."""
        answers = [self.answer(problem, own.text, own.truncated) or "" for own in responses]
        if not all(answer.isdecimal() for answer in answers):
            return Completion("", "stop")
        steps = " ".join(str(step) for own in responses for step in parse_steps(own.text))
        total = sum(map(int, answers)) % self.settings.modulus
        return Completion(format_solution(steps, str(total)), "stop")

    def pretraining(
        self, lesson: Lesson, validation: Sequence[Problem], settings: LabModel
    ) -> tuple[Examples, Examples]:
        """Teach it to solve halves too, with the same faults."""
        whole = super().pretraining(lesson, validation, settings)
        halved = replace(lesson, problems=self._halved(lesson.problems))
        halves = super().pretraining(halved, self._halved(validation), settings)
        taught, checked = (
            own | {"half": more.get(GENERATOR, [])} for own, more in zip(whole, halves, strict=True)
        )
        return taught, checked

    def _halved(self, problems: Sequence[Problem]) -> list[Problem]:
        return [Problem(p.id, self.team_question(p, n % 2)) for n, p in enumerate(problems)]
