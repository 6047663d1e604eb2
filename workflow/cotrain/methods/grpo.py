"""The single-model baseline."""

from collections.abc import Sequence

from cotrain.config.base import Section
from cotrain.core.credit import Advantages, Estimator, by_problem, of_role, outcome_advantages
from cotrain.core.play import Episode
from cotrain.core.schedule import Step
from cotrain.core.tags import GENERATOR
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.solving import SolvingMethod, clean_blocks


class OutcomeRewards(Section):
    right: float = 100
    """For a right answer. An episode earns its score's share of this."""
    block: float = 5
    """Otherwise, for each of `<think>` and `<answer>` that appears exactly once."""

    def score(self, solution: Turn) -> dict[str, float]:
        if solution.notes["correct"]:
            return {"outcome": self.right, "format": 0}
        partial = self.right * solution.grade.progress if solution.grade else 0
        return {
            "outcome": partial,
            "format": self.block * clean_blocks(solution, "think", "answer"),
        }


class Grpo(SolvingMethod):
    """One generator, rewarded for right answers (GRPO).

    Shao et al. 2024, arXiv 2402.03300, with the baseline reward of Co-Evolving Minds
    (github.com/user074/llm_marl). Departure: no partial credit for an answer that merely
    contains the gold one, or that is one of several.
    """

    class Options(Section):
        rewards: OutcomeRewards = OutcomeRewards()
        estimator: Estimator = "grpo"
        """`grpo`, `dr-grpo` (which does not divide by the deviation), `rloo` or `reinforce++`."""

    roles = (GENERATOR,)
    needs = ()
    options: Options

    def check_run(self, rounds: int, steps: int, further_rewards: bool) -> None:
        if self.labels == "none" and not further_rewards:
            raise UserError(
                "rewards: without labels they pay nothing, so nothing would be learned; give the "
                "arm `rewards` of your own, or set train.labels: judge"
            )
        if not (self.options.rewards.right or self.options.rewards.block or further_rewards):
            raise UserError("rewards: all are 0, so nothing would be learned")

    async def play(self, episode: Episode, step: Step) -> None:
        for solution in await self.solve(episode, self.samples):
            solution.rewards = {} if self.labels == "none" else self.options.rewards.score(solution)

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        return outcome_advantages(of_role(turns, GENERATOR), by_problem, self.options.estimator)
