"""SPIN: Chen et al. 2024, arXiv 2401.01335. A round is one of its iterations.

Departures: the opponent answers each batch when it is needed, and AdamW replaces RMSProp.
Without gold, a solution that is labelled right stands in for the worked one.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from cotrain.config.base import Section
from cotrain.core.credit import Advantages, by_problem, group_by, of_role
from cotrain.core.logistic import logistic_descent
from cotrain.core.play import Episode
from cotrain.core.schedule import Step
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.base import Anchor
from cotrain.methods.solving import SolvingMethod
from cotrain.tasks.formats import GENERATOR

OPPONENT = "opponent"


class Spin(SolvingMethod):
    """DPO that prefers worked solutions to the previous round's own (SPIN)."""

    class Options(Section):
        beta: PositiveFloat = 0.1
        """DPO's β."""
        responses: PositiveInt = 1
        """Of the opponent, each paired with the worked solution. Without gold, `train.samples`."""

    roles = (GENERATOR,)
    objectives: ClassVar[Mapping[str, Anchor]] = {GENERATOR: "previous"}
    trailing: ClassVar = {OPPONENT: GENERATOR}
    options: Options

    def check_data(self, counts: Mapping[str, int]) -> None:
        super().check_data(counts)
        problems = counts["train"] + counts["validation"] + counts["test"]
        if self.labels == "gold" and counts["without_solution"] == problems:
            raise UserError("spin needs worked solutions; name them in data.columns.solution")

    async def play(self, episode: Episode, step: Step) -> None:
        if self.labels == "gold":
            rejected = await self.solve(episode, self.options.responses, role=OPPONENT)
            worked = self.task.demonstration(episode.problem)
            chosen = await episode.dictate(GENERATOR, worked) if worked else None
        else:
            solutions = await self.solve(episode, self.samples, role=OPPONENT)
            rejected = [solution for solution in solutions if not solution.notes["correct"]]
            best = next((solution for solution in solutions if solution.notes["correct"]), None)
            chosen = episode.echo(GENERATOR, best) if best else None
        paired = bool(chosen and chosen.completion.token_ids)
        episode.turns[0].notes["without_pair"] = not (paired and rejected)
        for solution in rejected if paired else ():
            if solution.completion.token_ids:
                episode.echo(GENERATOR, solution)

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        beta, groups = self.options.beta, group_by(of_role(turns, GENERATOR), by_problem)
        return logistic_descent(
            [{chosen: beta, other: -beta} for chosen, *rejected in groups for other in rejected]
        )
