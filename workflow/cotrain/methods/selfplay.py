"""Generator-evaluator self-play, after Co-Evolving Minds (github.com/user074/llm_marl).

Departures in both variants:

- The grader decides what is right; an answer that merely contains the gold one is wrong.
- A malformed solution costs the generator alone. The evaluator is scored on its verdict as usual,
  so it learns to reject responses without content.
- Right and wrong solutions carry equal weight in the evaluator's update.
- Both roles learn from one batch in one optimiser step, so no sample is stale.
- Each completion is parsed alone, where the source parses the whole transcript as XML. Verdict tags
  inside a solution are defused, and `incorrect` never counts as approval.
- Turns stop at their closing tag, and a fooled evaluator loses where the source calls a draw.
- One-to-one compares critiques within the right and within the wrong solutions. Those can still
  differ in difficulty, which one-to-N avoids.
- SFT's mix spreads its solutions over the training problems, and not only over the critiques'.
"""

import asyncio
from collections.abc import Sequence

from pydantic import Field

from cotrain.config.base import Section
from cotrain.core.credit import (
    Advantages,
    Key,
    by_problem,
    class_balanced,
    of_role,
    outcome_advantages,
)
from cotrain.core.play import Episode
from cotrain.core.schedule import Step
from cotrain.core.tags import EVALUATOR, GENERATOR, parse_verdict
from cotrain.core.turns import Turn
from cotrain.evaluation.games import outcome_name, winner
from cotrain.methods.grpo import OutcomeRewards
from cotrain.methods.solving import LABELLED, SolvingMethod, clean_blocks, truth_of


class GeneratorRewards(Section):
    right_accepted: float = 100
    right_rejected: float = 50
    """Also when there is no verdict."""
    wrong_accepted: float = 0
    wrong_rejected: float = 0
    """Also when there is no verdict."""
    malformed: float = -100
    """In place of all else, for a solution without a `<think>` or an `<answer>` block."""
    block: float = 5
    """For each of the two blocks that appears exactly once."""

    def score(self, solution: Turn, verdict: bool | None) -> dict[str, float]:
        if solution.notes["parse_failure"]:
            return {"outcome": 0, "format": self.malformed}
        if solution.notes["correct"]:
            outcome = self.right_accepted if verdict else self.right_rejected
        else:
            outcome = self.wrong_accepted if verdict else self.wrong_rejected
        format_bonus = self.block * clean_blocks(solution, "think", "answer")
        return {"outcome": outcome, "format": format_bonus}


class EvaluatorRewards(Section):
    right_accepted: float = 100
    right_rejected: float = -20
    right_no_verdict: float = -10
    wrong_accepted: float = -100
    wrong_rejected: float = 100
    wrong_no_verdict: float = -100
    verdict: float = 10
    """For giving a verdict at all."""
    block: float = 5
    """For each of `<evaluate>` and `<verify>` that appears exactly once."""

    def gaps(self) -> dict[bool, float]:
        """Return what a true verdict earns more than a false one, on right and wrong solutions."""
        return {
            True: self.right_accepted - self.right_rejected,
            False: self.wrong_rejected - self.wrong_accepted,
        }

    def score(self, critique: Turn, right: bool, verdict: bool | None) -> dict[str, float]:
        outcome = getattr(self, outcome_name(right, verdict))
        format_bonus = self.block * clean_blocks(critique, "evaluate", "verify")
        return {"outcome": outcome, "format": format_bonus + self.verdict * (verdict is not None)}


class SelfPlay(SolvingMethod):
    label_sources = LABELLED
    credit_version = 2
    roles = (GENERATOR, EVALUATOR)

    async def solve_and_judge(self, episode: Episode, n: int) -> dict[Turn, list[Turn]]:
        """Return each solution with its `n` critiques, which are already rewarded."""
        solutions = await self.solve(episode, self.samples)
        critiques = await asyncio.gather(
            *(episode.ask(EVALUATOR, n, parent=s, fields=self.task.show(s.text)) for s in solutions)
        )
        judged = dict(zip(solutions, critiques, strict=True))
        for solution, group in judged.items():
            right = bool(solution.notes["correct"])
            verdicts = [parse_verdict(critique.text) for critique in group]
            solution.notes["won"] = sum(winner(right, v) == GENERATOR for v in verdicts) / n
            for critique, verdict in zip(group, verdicts, strict=True):
                critique.rewards = self.options.evaluator_rewards.score(critique, right, verdict)
                critique.notes = {
                    "correct": verdict is right,
                    "parse_failure": verdict is None,
                    "accepted": verdict is True,
                    "won": winner(right, verdict) == EVALUATOR,
                }
        return judged

    def credit_with(self, turns: Sequence[Turn], evaluator_group: Key) -> Advantages:
        critiques = of_role(turns, EVALUATOR)
        advantages = outcome_advantages(of_role(turns, GENERATOR), by_problem)
        if self.options.balance_classes:
            gaps = self.options.evaluator_rewards.gaps()
            return advantages | class_balanced(critiques, evaluator_group, truth_of, gaps)
        return advantages | outcome_advantages(critiques, evaluator_group)


class OneToOne(SelfPlay):
    """Each solution gets one critique, and its reward depends on the verdict.

    Departure: a critique is compared only with critiques of the same problem's solutions of the
    same truth. A solution has no second critique to compare with, and a wider group would reward
    the evaluator for the solution it happened to get.
    """

    class Options(Section):
        generator_rewards: GeneratorRewards = GeneratorRewards()
        evaluator_rewards: EvaluatorRewards = EvaluatorRewards()
        balance_classes: bool = True
        """Give critiques of right and of wrong solutions the same weight."""

    options: Options

    async def play(self, episode: Episode, step: Step) -> None:
        for solution, (critique,) in (await self.solve_and_judge(episode, 1)).items():
            verdict = parse_verdict(critique.text)
            solution.rewards = self.options.generator_rewards.score(solution, verdict)

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        return self.credit_with(turns, lambda turn: (turn.problem_id, truth_of(turn)))


class OneToN(SelfPlay):
    """Each solution gets N critiques, which compete with each other.

    The generator earns GRPO's reward, so verdicts reach it only through shared weights.
    """

    class Options(Section):
        critiques: int = Field(8, ge=2)
        """N, the critiques of each solution."""
        generator_rewards: OutcomeRewards = OutcomeRewards()
        evaluator_rewards: EvaluatorRewards = EvaluatorRewards()
        balance_classes: bool = True
        """Give critiques of right and of wrong solutions the same weight."""

    options: Options

    async def play(self, episode: Episode, step: Step) -> None:
        for solution in await self.solve_and_judge(episode, self.options.critiques):
            solution.rewards = self.options.generator_rewards.score(solution)

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        return self.credit_with(turns, lambda turn: turn.parent)
