"""MAGRPO: Liu et al. 2025, arXiv 2508.04652. Its agents are `generator` and `teammate-N`.

Departures:

- The shared reward is 1 for a right joint response and otherwise 0, without partial credit.
- Returns are discounted, advantages are only centred, and a success branches like a failure. The
  authors' library has since dropped the discount, standardises, and ends a branch that succeeds.
- Evaluation takes one turn, since feedback would give away the gold answers or tests.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from pydantic import Field, PositiveInt

from cotrain.config.base import Section
from cotrain.core.credit import Advantages, group_by
from cotrain.core.grade import Grade
from cotrain.core.play import Episode
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.tags import GENERATOR
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.base import VOTER, changed
from cotrain.methods.solving import LABELLED, SolvingMethod
from cotrain.tasks.text_task import TEAM

Joint = Sequence[Turn]  # one turn of each agent


class Magrpo(SolvingMethod):
    """Several agents act at once, and share one return over turns (MAGRPO)."""

    class Options(Section):
        agents: int = Field(2, ge=2, le=4)
        turns: PositiveInt = 2
        """Each joint action branches into `train.samples` more, so the cost is exponential."""
        discount: float = Field(0.9, ge=0, le=1)

    label_sources = LABELLED
    needs = ("solutions", "grades")  # since a joint response is a shared answer or one program
    roles = TEAM
    separate_policies = True
    options: Options

    def voices(self) -> dict[str, Voice]:
        voices, (leader, helper) = super().voices(), self.task.team_prompts()
        teammate = replace(voices[GENERATOR], template=helper, like=GENERATOR, plays="always")
        return changed(voices, GENERATOR, template=leader) | dict.fromkeys(TEAM[1:], teammate)

    def active_roles(self) -> tuple[str, ...]:
        return self.roles[: self.options.agents]

    def check_run(self, rounds: int, steps: int, further_rewards: bool) -> None:
        if self.task.team_size not in (None, self.options.agents):
            raise UserError(f"agents: this task is divided among {self.task.team_size}")

    async def play(self, episode: Episode, step: Step) -> None:
        await self._branch(episode, self.options.turns)

    async def _branch(
        self, episode: Episode, turns: int, after: tuple[Joint, Grade] | None = None
    ) -> float:
        """Play the joint actions that follow one, and return their mean return."""
        if turns == 0:
            return 0
        count = self.samples_needed(self.samples)
        responses = await asyncio.gather(
            *(self._act(episode, place, count, after) for place in range(self.options.agents))
        )
        joints = list(zip(*responses, strict=True))
        outcomes = list(zip(joints, await self._label(episode, joints), strict=True))
        for spare in (turn for joint in joints[self.samples :] for turn in joint):
            spare.role = VOTER
        del outcomes[self.samples :]
        futures = await asyncio.gather(*(self._branch(episode, turns - 1, o) for o in outcomes))
        for (joint, grade), future in zip(outcomes, futures, strict=True):
            for turn in joint:
                turn.rewards = {"outcome": grade.correct, "future": self.options.discount * future}
        return fmean(joint[0].reward for joint, _ in outcomes)

    async def _act(
        self, episode: Episode, place: int, count: int, after: tuple[Joint, Grade] | None
    ) -> list[Turn]:
        if after is None:
            return await self.task.act(episode, place, count)
        own, grade = after[0][place], after[1]
        heard = self.task.feedback(own.text, grade)
        return await self.task.act(episode, place, count, parent=own, observation=heard)

    async def _label(self, episode: Episode, joints: Sequence[Joint]) -> list[Grade]:
        wholes = [self.task.joint(episode.problem, joint) for joint in joints]
        grades = await self.label(episode, wholes)
        for joint, whole in zip(joints, wholes, strict=True):
            for turn in joint:
                turn.notes, turn.labelled = dict(whole.notes), whole.labelled
        return grades

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        acted = (turn for turn in turns if turn.role in self.roles)
        advantages: Advantages = {}
        for siblings in group_by(acted, lambda turn: (turn.problem_id, turn.role, turn.parent)):
            for turn in siblings:
                # A mean of differences is exactly zero where all agree.
                lead = fmean(turn.reward - other.reward for other in siblings)
                advantages[turn] = [lead] * len(turn.completion.token_ids)
        return advantages
