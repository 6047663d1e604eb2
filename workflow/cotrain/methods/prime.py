"""PRIME: Cui et al. 2025, arXiv 2502.01456. Its implicit reward model is the role `scorer`.

Departure: problems that the filter drops are not replaced, so a step can be smaller than asked.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import ClassVar

from pydantic import Field, PositiveFloat

from cotrain.config.base import Section
from cotrain.core.credit import (
    Advantages,
    by_problem,
    group_by,
    of_role,
    outcome_advantages,
    whiten,
)
from cotrain.core.logistic import logistic_descent
from cotrain.core.play import Episode
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.base import Anchor
from cotrain.methods.solving import JUDGE, SolvingMethod, truth_of
from cotrain.tasks import Task
from cotrain.tasks.formats import GENERATOR, SCORER


class Prime(SolvingMethod):
    """A second model learns token rewards from outcomes alone (PRIME)."""

    class Options(Section):
        beta: PositiveFloat = 0.05
        """Scales the scorer's summed log-ratio into the logit of being right."""
        min_accuracy: float = Field(0.2, ge=0, le=1)
        """A problem is learned from if at least this share of its solutions is right."""
        max_accuracy: float = Field(0.8, ge=0, le=1)
        """And at most this share."""

    roles = (GENERATOR, SCORER)
    own_policies = (SCORER, JUDGE)
    shares_tokens = True
    objectives: ClassVar[Mapping[str, Anchor]] = {SCORER: "start"}
    options: Options

    @classmethod
    def voices(cls, task: Task) -> dict[str, Voice]:
        voices = super().voices(task)
        return voices | {SCORER: voices[GENERATOR]}

    def check_run(self, rounds: int, steps: int) -> None:
        if not any(self._keeps(right / self.samples) for right in range(self.samples + 1)):
            raise UserError(
                f"min_accuracy: no share of {self.samples} samples lies between it and "
                "max_accuracy, so no problem would be learned from"
            )

    def _keeps(self, accuracy: float) -> bool:
        return self.options.min_accuracy <= accuracy <= self.options.max_accuracy

    async def play(self, episode: Episode, step: Step) -> None:
        solutions = await self.solve(episode, self.samples)
        kept = self._keeps(fmean(solution.notes["correct"] for solution in solutions))
        for solution in solutions:
            solution.rewards = {"outcome": float(solution.notes["correct"])}
            solution.notes["kept"] = kept
            if kept and solution.completion.token_ids:
                episode.echo(SCORER, solution)

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        echoes, beta = of_role(turns, SCORER), self.options.beta
        rewards = {echo.parent: echo.log_ratios for echo in echoes if echo.parent}
        outcomes, tokens = outcome_advantages(rewards, by_problem, "rloo"), token_returns(rewards)
        returns = {
            turn: [a + b for a, b in zip(outcomes[turn], tokens[turn], strict=True)]
            for turn in rewards
        }
        margins = [{echo: beta if truth_of(echo) else -beta} for echo in echoes]
        return whiten(returns) | logistic_descent(margins)


def token_returns(rewards: Mapping[Turn, Sequence[float]]) -> Advantages:
    """Rewards to go, each token's less the mean token reward of the problem's other solutions.

    They are scaled by the batch's largest raw return, to weigh about as much as an outcome.
    """
    scale = max((abs(x) for own in rewards.values() for x in _to_go(own)), default=0) + 1e-6
    returns: Advantages = {}
    for group in group_by(rewards, by_problem):
        means = {turn: fmean(rewards[turn]) for turn in group}
        for turn in group:
            baseline = (math.fsum(means.values()) - means[turn]) / max(len(group) - 1, 1)
            returns[turn] = _to_go([(reward - baseline) / scale for reward in rewards[turn]])
    return returns


def _to_go(rewards: Sequence[float]) -> list[float]:
    return list(accumulate(reversed(rewards)))[::-1]
