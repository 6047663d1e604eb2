"""SPIN: Chen et al. 2024, arXiv 2401.01335. A round is one of its iterations.

Departures:

- The opponent answers each batch when it is needed. It is always the latest iteration, where the
  authors mix in the responses of the one before.
- AdamW replaces RMSProp, and one schedule of rates spans all iterations.
- Without gold, a solution that is labelled right stands in for the worked one.
"""

from dataclasses import replace

from pydantic import PositiveFloat, PositiveInt

from cotrain.config.base import Section
from cotrain.core.play import Episode
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.tags import GENERATOR
from cotrain.methods.base import changed
from cotrain.methods.solving import LABELLED, SolvingMethod

OPPONENT = "opponent"


class Spin(SolvingMethod):
    """DPO that prefers worked solutions to the previous round's own (SPIN)."""

    class Options(Section):
        beta: PositiveFloat = 0.1
        """DPO's β."""
        responses: PositiveInt = 1
        """Of the opponent, each paired with the worked solution. Without gold, `train.samples`."""

    label_sources = LABELLED
    roles = (GENERATOR,)
    needs = ("solutions", "worked solutions")
    options: Options

    def voices(self) -> dict[str, Voice]:
        voices = super().voices()
        opponent = {OPPONENT: replace(voices[GENERATOR], previous=GENERATOR)}
        return changed(voices, GENERATOR, samples=False, reference="previous") | opponent

    async def play(self, episode: Episode, step: Step) -> None:
        if self.labels == "gold":
            rejected = await self.solve(episode, self.options.responses, role=OPPONENT)
            worked = self.task.demonstration(episode.problem)
            chosen = await episode.force(GENERATOR, worked) if worked else None
        else:
            solutions = await self.solve(episode, self.samples, role=OPPONENT)
            rejected = [solution for solution in solutions if not solution.notes["correct"]]
            best = next((solution for solution in solutions if solution.notes["correct"]), None)
            chosen = episode.replay(GENERATOR, best) if best else None
        paired = bool(chosen and chosen.completion.token_ids)
        episode.turns[0].notes["without_pair"] = not (paired and rejected)
        for solution in rejected if paired else ():
            if chosen and solution.completion.token_ids:
                episode.prefer(chosen, episode.replay(GENERATOR, solution), self.options.beta)
