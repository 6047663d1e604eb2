"""Cooper: Hong et al. 2025, arXiv 2508.05613. Its reward model is the role `scorer`.

Departures:

- The scalar is a language model's log-odds of "correct" against "wrong", so that any policy can
  start as the scorer. The authors' pretrained reward model cannot be loaded.
- A warm-up on contrastive pairs takes the place of that pretraining.
- The negative may be one of the generator's own wrong solutions, for want of an able assistant.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeInt

from cotrain.config.base import Section
from cotrain.core.batches import Preference, Scalar, sigmoid, value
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
VERDICTS = {"<verify>correct": 1, "<verify>wrong": -1}  # each with its sign in the log-odds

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

    label_sources = LABELLED
    rewards_in_play = False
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
        pair = []
        if right and SCORER in step.learning:
            wrong = await self._negative(episode, problem, right, solutions)
            pair = [right, wrong] if wrong else []
        if SCORER in step.learning:
            solutions[0].notes["without_pair"] = not pair
        shown = dict.fromkeys([*pair, *solutions] if GENERATOR in step.learning else pair)
        readings = await asyncio.gather(*(self._read(episode, problem, turn) for turn in shown))
        if pair:
            episode.losses.append(Preference(_log_odds(readings[0]), _log_odds(readings[1])))

    async def _negative(
        self, episode: Episode, problem: Problem, right: Turn, solutions: Sequence[Turn]
    ) -> Turn | None:
        if self.options.negatives == "corrupted":
            fields = self.task.show(right.text)
            solutions = await episode.ask(CORRUPTER, parent=right, fields=fields)
        grades = await asyncio.gather(*(self.task.score(episode, problem, s) for s in solutions))
        return next(
            (s for s, g in zip(solutions, grades, strict=True) if g.status == "wrong"), None
        )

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
