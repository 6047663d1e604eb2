"""The single-model baseline."""

from collections.abc import Sequence

from cotrain.config.base import Section
from cotrain.core.credit import Advantages, Estimator, by_problem, of_role, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.schedule import Step
from cotrain.core.turns import Turn
from cotrain.methods.solving import SolvingMethod, clean_blocks
from cotrain.tasks.formats import GENERATOR


class OutcomeRewards(Section):
    right: float = 100
    """For a right answer."""
    block: float = 5
    """Otherwise, for each of `<think>` and `<answer>` that appears exactly once."""

    def score(self, solution: Turn) -> dict[str, float]:
        if solution.notes["correct"]:
            return {"outcome": self.right, "format": 0}
        return {"outcome": 0, "format": self.block * clean_blocks(solution, "think", "answer")}


class Grpo(SolvingMethod):
    """One generator, rewarded for right answers (GRPO).

    Shao et al. 2024, arXiv 2402.03300, with the baseline reward of Co-Evolving Minds
    (github.com/user074/llm_marl). Departure: no partial credit for an answer that merely
    contains the gold one, or that is one of several.
    """

    class Options(Section):
        rewards: OutcomeRewards = OutcomeRewards()
        estimator: Estimator = "grpo"
        """`grpo`, `rloo` or `reinforce++`."""

    roles = (GENERATOR,)
    options: Options

    def has_rewards(self) -> bool:
        return bool(self.options.rewards.right or self.options.rewards.block)

    async def play(self, episode: Episode, step: Step) -> None:
        for solution in await self.solve(episode, self.samples):
            solution.rewards = self.options.rewards.score(solution)

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        return outcome_advantages(of_role(turns, GENERATOR), by_problem, self.options.estimator)
