"""PRIME: Cui et al. 2025, arXiv 2502.01456. Its implicit reward model is the role `scorer`.

With `train.dynamic_sampling`, the problems that its filter drops are replaced, as in the paper.

Departure: the baseline is the mean of the other solutions, and a token's reward is not scaled by
n / (n - 1) as in the authors' code.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from statistics import fmean

from pydantic import Field, PositiveFloat

from cotrain.config.base import Section
from cotrain.core.batches import Label
from cotrain.core.credit import (
    Advantages,
    by_problem,
    group_by,
    of_role,
    outcome_advantages,
    whiten,
)
from cotrain.core.play import Episode
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.tags import GENERATOR, SCORER
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.solving import LABELLED, SolvingMethod


class Prime(SolvingMethod):
    """A second model learns token rewards from outcomes alone (PRIME)."""

    class Options(Section):
        beta: PositiveFloat = 0.05
        """Scales the scorer's summed log-ratio into the logit of being right."""
        min_accuracy: float = Field(0.2, ge=0, le=1)
        """A problem is learned from if at least this share of its solutions is right."""
        max_accuracy: float = Field(0.8, ge=0, le=1)
        """And at most this share."""

    label_sources = LABELLED
    roles = (GENERATOR, SCORER)
    options: Options

    def voices(self) -> dict[str, Voice]:
        voices = super().voices()
        scorer = replace(voices[GENERATOR], policy=SCORER, samples=False, reference="start")
        return voices | {SCORER: scorer}

    def check_run(self, rounds: int, steps: int, further_rewards: bool) -> None:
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
                logit = {episode.replay(SCORER, solution): self.options.beta}
                episode.losses.append(Label(logit, solution.notes["correct"]))

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        rewards = {read.parent: read.log_ratios for read in of_role(turns, SCORER) if read.parent}
        outcomes, tokens = outcome_advantages(rewards, by_problem, "rloo"), token_returns(rewards)
        returns = {
            turn: [a + b for a, b in zip(outcomes[turn], tokens[turn], strict=True)]
            for turn in rewards
        }
        return whiten(returns)


def token_returns(rewards: Mapping[Turn, Sequence[float]]) -> Advantages:
    """Return rewards to go, after subtracting the other solutions' mean token reward from each.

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
