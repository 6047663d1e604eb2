"""Cooper: Hong et al. 2025, arXiv 2508.05613. Its reward model is the role `scorer`.

Departures:

- The scalar is a language model's log-odds of "correct" against "wrong", so that any policy can
  start as the scorer. The authors' pretrained reward model cannot be loaded.
- A warm-up on contrastive pairs takes the place of that pretraining.
- The assistant is asked for one plausible mistake, where the authors ask for wrong reasoning
  throughout.
- The negative may be the highest-scored of the generator's own solutions that are not right, for
  want of an able assistant.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt

from cotrain.config.base import Section
from cotrain.core.batches import HardestPreference, Scalar, sigmoid, value
from cotrain.core.credit import Advantages, by_problem, group_by, of_role, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.tags import CLOSING, GENERATOR, SCORER
from cotrain.core.turns import Turn
from cotrain.methods.base import changed
from cotrain.methods.solving import LABELLED, SolvingMethod
from cotrain.tasks.answers.proposals import REFERENCE_CHECK

CORRUPTER = "corrupter"
CORRUPTION_TRIES = 3
VERDICTS = {"<verify>correct": 1, "<verify>wrong": -1}  # each with its sign in the log-odds

_CORRUPT = (
    "This solution is right. Write it again in the same format, with one plausible mistake that "
    "changes its final answer.\n\nProblem: {question}\n\nSolution: {response}\n\n"
)


class Cooper(SolvingMethod):
    """A reward model that reads the reference answer goes on learning from pairs (Cooper)."""

    class Options(Section):
        negatives: Literal["corrupted", "sampled"] = "corrupted"
        """A right solution that the role `corrupter` has spoilt, or the group's hardest."""
        warmup_steps: NonNegativeInt = 0
        """Steps in which only the scorer learns, before all others."""

    label_sources = LABELLED
    rewards_in_play = False
    credit_version = 2
    roles = (GENERATOR, SCORER, CORRUPTER)
    own_voices: ClassVar = {
        SCORER: replace(REFERENCE_CHECK, policy=SCORER, samples=False, reference="none"),
        CORRUPTER: Voice(_CORRUPT, "", CLOSING[GENERATOR], GENERATOR, CORRUPTER, learns=False),
    }
    needs = ("solutions", "answers")
    options: Options

    def voices(self) -> dict[str, Voice]:
        return changed(super().voices(), CORRUPTER, opening=self.task.openings[GENERATOR])

    def active_roles(self) -> tuple[str, ...]:
        return self.roles if self.options.negatives == "corrupted" else (GENERATOR, SCORER)

    def unread_options(self, round_: int) -> set[str]:
        return {"warmup_steps"}  # which the schedule holds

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
        taught = []  # the right solution, and then its negatives
        if right and SCORER in step.learning:
            negatives = await self._negatives(episode, problem, right, solutions)
            taught = [right, *negatives] if negatives else []
        if SCORER in step.learning:
            solutions[0].notes["without_pair"] = not taught
        shown = dict.fromkeys([*taught, *solutions] if GENERATOR in step.learning else taught)
        readings = await asyncio.gather(*(self._read(episode, problem, turn) for turn in shown))
        if taught:
            chosen, *rivals = map(_log_odds, readings[: len(taught)])
            episode.losses.append(HardestPreference(chosen, rivals))

    async def _negatives(
        self, episode: Episode, problem: Problem, right: Turn, solutions: Sequence[Turn]
    ) -> list[Turn]:
        if self.options.negatives == "sampled":
            return await self._not_right(episode, problem, solutions)
        for _ in range(CORRUPTION_TRIES):
            copies = await episode.ask(CORRUPTER, parent=right, fields=self.task.show(right.text))
            if spoilt := await self._not_right(episode, problem, copies):
                return spoilt
        return []

    async def _not_right(
        self, episode: Episode, problem: Problem, solutions: Sequence[Turn]
    ) -> list[Turn]:
        """Return those with a wrong answer or none. One that the grader gave up on may be right."""
        grades = await asyncio.gather(*(self.task.score(episode, problem, s) for s in solutions))
        statuses = zip(solutions, (grade.status for grade in grades), strict=True)
        return [solution for solution, status in statuses if status in ("wrong", "no_answer")]

    async def _read(self, episode: Episode, problem: Problem, solution: Turn) -> list[Turn]:
        fields = self.task.show(solution.text) | {"reference": problem.answer or ""}
        return await asyncio.gather(
            *(episode.force(SCORER, text, parent=solution, fields=fields) for text in VERDICTS)
        )

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        rewarded: list[Turn] = []
        for reading in group_by(of_role(turns, SCORER), lambda verdict: verdict.parent):
            solution, fits = reading[0].parent, not any(verdict.truncated for verdict in reading)
            if solution and solution.role == GENERATOR and GENERATOR in step.learning:
                solution.rewards |= {"scorer": sigmoid(value(_log_odds(reading))) if fits else 0}
                rewarded.append(solution)
        return outcome_advantages(rewarded, by_problem)


def _log_odds(reading: Sequence[Turn]) -> Scalar:
    return {verdict: VERDICTS.get(verdict.text, 0) for verdict in reading}
