"""Cooper: Hong et al. 2025, arXiv 2508.05613. Its reward model is the role `scorer`.

Departures:

- The scalar is a language model's log-odds of "correct" against "wrong", so that any policy can
  start as the scorer. The authors' pretrained reward model cannot be loaded.
- A warm-up on contrastive pairs takes the place of that pretraining.
- The negative may be one of the generator's own wrong solutions, for want of an able assistant.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt

from cotrain.config.base import Section
from cotrain.core.credit import Advantages, by_problem, group_by, of_role, outcome_advantages
from cotrain.core.logistic import Margin, logistic_descent, sigmoid, value
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.turns import Turn
from cotrain.methods.base import Anchor
from cotrain.methods.solving import JUDGE, SolvingMethod
from cotrain.tasks import Task
from cotrain.tasks.formats import CLOSING, GENERATOR, OPENING, SCORER

CORRUPTER = "corrupter"
VERDICTS = {"<verify>correct": 1, "<verify>wrong": -1}  # each with its sign in the log-odds

_SCORE = (
    "Does the solution end in the reference answer? Say correct or wrong.\n\n"
    "Problem: {question}\n\nSolution: {response}\n\nReference answer: {reference}\n\n"
)
_CORRUPT = (
    "This solution is right. Write it again in the same format, with one plausible mistake that "
    "changes its final answer.\n\nProblem: {question}\n\nSolution: {response}\n\n"
)


class Cooper(SolvingMethod):
    """A reward model that reads the reference answer goes on learning from pairs (Cooper)."""

    class Options(Section):
        negatives: Literal["corrupted", "sampled"] = "corrupted"
        """A right solution that the role `corrupter` has spoilt, or a wrong one of the group."""
        warmup_steps: NonNegativeInt = 0
        """Steps in which only the scorer learns, before all others."""

    roles = (GENERATOR, SCORER, CORRUPTER)
    own_voices: ClassVar = {
        SCORER: Voice(_SCORE, "<verify>", "</verify>"),
        CORRUPTER: Voice(_CORRUPT, OPENING[GENERATOR], CLOSING[GENERATOR], like=GENERATOR),
    }
    own_policies = (SCORER, CORRUPTER, JUDGE)
    needs_answers = True
    objectives: ClassVar[Mapping[str, Anchor]] = {SCORER: "none"}
    schedule_options: ClassVar = {"warmup_steps"}
    options: Options

    @classmethod
    def voices(cls, task: Task) -> dict[str, Voice]:
        voices = super().voices(task)
        return voices | {CORRUPTER: replace(voices[CORRUPTER], opening=task.openings[GENERATOR])}

    def cast(self) -> tuple[str, ...]:
        return self.roles if self.options.negatives == "corrupted" else self.learners()

    def learners(self) -> tuple[str, ...]:
        return (GENERATOR, SCORER)

    def schedule(self) -> dict[str, Any]:
        warmup = {"learn": [SCORER], "steps": self.options.warmup_steps}
        return {"warmup": [warmup], "count": GENERATOR}

    async def play(self, episode: Episode, step: Step) -> None:
        solutions, problem = await self.solve(episode, self.samples), episode.problem
        right = next((solution for solution in solutions if solution.notes["correct"]), None)
        if right and not problem.answer:
            answer = self.task.answer(problem, right.text, right.truncated)
            problem = replace(problem, answer=answer)
        if not problem.answer:
            return
        pair = []
        if right and SCORER in step.learning:
            wrong = await self._negative(episode, problem, right, solutions)
            pair = [right, wrong] if wrong else []
        if SCORER in step.learning:
            solutions[0].notes["without_pair"] = not pair
        shown = dict.fromkeys([*pair, *solutions] if GENERATOR in step.learning else pair)
        readings = await asyncio.gather(*(self._read(episode, problem, turn) for turn in shown))
        for side, reading in zip((1, -1), readings[: len(pair)], strict=False):
            for verdict in reading:
                verdict.notes["side"] = side

    async def _negative(
        self, episode: Episode, problem: Problem, right: Turn, solutions: Sequence[Turn]
    ) -> Turn | None:
        if self.options.negatives == "corrupted":
            fields = self.task.show(right.text)
            solutions = await episode.ask(CORRUPTER, parent=right, fields=fields)
        grades = await asyncio.gather(*(self.grade(episode, problem, s) for s in solutions))
        return next(
            (s for s, g in zip(solutions, grades, strict=True) if g.status == "wrong"), None
        )

    async def _read(self, episode: Episode, problem: Problem, solution: Turn) -> list[Turn]:
        fields = self.task.show(solution.text) | {"reference": problem.answer or ""}
        return await asyncio.gather(
            *(episode.dictate(SCORER, text, parent=solution, fields=fields) for text in VERDICTS)
        )

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        rewarded: list[Turn] = []
        sides: list[list[Turn]] = []
        for reading in group_by(of_role(turns, SCORER), lambda verdict: verdict.parent):
            solution, fits = reading[0].parent, not any(verdict.truncated for verdict in reading)
            sides += [reading] if fits and "side" in reading[0].notes else []
            if solution and solution.role == GENERATOR and GENERATOR in step.learning:
                solution.rewards |= {"scorer": sigmoid(value(_log_odds(reading))) if fits else 0}
                rewarded.append(solution)
        margins = [
            {**_log_odds(one, one[0].notes["side"]), **_log_odds(other, other[0].notes["side"])}
            for one, *others in group_by(sides, lambda reading: reading[0].problem_id)
            for other in others
        ]
        return outcome_advantages(rewarded, by_problem) | logistic_descent(margins)


def _log_odds(reading: Sequence[Turn], sign: float = 1) -> Margin:
    return {verdict: sign * VERDICTS[verdict.text] for verdict in reading}
