"""One training step: play, give credit, and learn."""

import logging
import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from statistics import fmean

from cotrain.core.credit import Advantages
from cotrain.core.play import Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.rewards import LARGEST, Reward, add_rewards, is_number
from cotrain.core.roles import Role
from cotrain.core.schedule import Step
from cotrain.core.team import ALONE, Team
from cotrain.core.turns import Sampler, Turn
from cotrain.engines.learning.critic import Critic
from cotrain.engines.learning.learner import Learner, Statistics
from cotrain.engines.sampling.pool import SamplingPool
from cotrain.errors import UserError
from cotrain.evaluation.labels import audit_labels
from cotrain.methods.base import RoundMethod

ROUNDING_GAP = 0.1  # more suggests that the sampler is serving other weights than the learner's
LARGEST_ADVANTAGE = 1e15  # the gradient's norm squares it, in float32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Played:
    turns: list[Turn]
    advantages: Advantages
    versions: dict[str, int]  # of the policies that played


@dataclass(frozen=True)
class Training:
    method: RoundMethod
    roles: Mapping[str, Role]
    temperature: float
    learners: Mapping[str, Learner]
    pool: SamplingPool
    team: Team = ALONE
    tools: Mapping[str, Tool] | None = None
    critics: Mapping[str, Critic] = field(default_factory=dict)  # by role
    rewards: Mapping[str, Reward] = field(default_factory=dict)  # by role
    mask_truncated: bool = False
    _seen: set[str] = field(default_factory=set)  # the policies that were to learn in this job

    def play(self, step: Step, problems: Sequence[Problem]) -> Played:
        """The leader alone runs the method, so that all ranks learn from the same grades."""
        versions = {name: learner.version for name, learner in self.learners.items()}
        step = replace(step, versions=versions)
        # A method cannot leak what it is never given.
        shown = [p if self.method.labels == "gold" else p.without_gold() for p in problems]

        async def play(episode: Episode) -> None:
            await self.method.play(episode, step)
            add_rewards(episode, self.rewards)

        def lead(samplers: Mapping[str, Sampler]) -> list[Turn]:
            return play_all(
                play,
                self.method.agenda(shown, step),
                self.roles,
                samplers,
                temperature=self.temperature,
                seed=step.seed,
                tools=self.tools,
            )

        turns = self._appraised(self.pool.lead(lead) or [])
        advantages: Advantages = {}
        if self.team.leads:
            _check_turns(turns)
            advantages = self.method.credit(turns, step)
            _check_turns(turns)  # since credit may add rewards and notes
            _check_credit(advantages, self.method.cast())
            audit_labels(turns, problems, self.method.is_right)
        return self.team.broadcast(Played(turns, advantages, versions))

    def _appraised(self, turns: list[Turn]) -> list[Turn]:
        """All ranks help to read the policies."""
        if self.critics or self.method.objectives:
            turns = self.team.broadcast(turns)
        for role, critic in self.critics.items():
            learner = self.learners[self.roles[role].policy]
            critic.appraise([turn for turn in turns if turn.role == role], learner.states)
        for role in self.method.objectives:
            own = [turn for turn in turns if turn.role == role and turn.completion.token_ids]
            found = self.learners[self.roles[role].policy].log_ratios([t.completion for t in own])
            for turn, log_ratios in zip(own, found, strict=True):
                turn.log_ratios = log_ratios
        return turns

    def learn(self, step: Step, advantages: Advantages) -> dict[str, Statistics]:
        """Each policy takes one step, on the turns of those of its roles that are active."""
        active = step.learning
        # A role without a learner is frozen, and so still equal to its start.
        learned: dict[str, Statistics] = {role: {"kl": 0} for role in self.roles}
        for name, learner in self.learners.items():
            batches = {
                role: {turn: values for turn, values in advantages.items() if turn.role == role}
                for role in self.roles
                if self.roles[role].policy == name
            }
            idle = {role: batch for role, batch in batches.items() if role not in active}
            learned |= {role: learner.measure(batch) for role, batch in idle.items()}
            taught = {role: batch for role, batch in batches.items() if role in active}
            shares = {role: self._with_advantage(batch) for role, batch in taught.items()}
            for role, statistics in learner.learn(taught).items():
                learned[role] = statistics | {"with_advantage": shares[role]}
            self._warn_if_idle(name, shares, step)
        for role, statistics in learned.items():
            if (gap := statistics.get("sampler_gap", 0)) > ROUNDING_GAP:
                log.warning(
                    "step %d: %s has a sampler_gap of %.2f, beyond rounding", step.number, role, gap
                )
        moving = {role for role in active if self.roles[role].policy in self.learners}
        return {role: values | {"learns": role in moving} for role, values in learned.items()}

    def _with_advantage(self, batch: Advantages) -> float:
        """Return the share of a role's credited turns that bring an advantage into the loss."""
        masked = self.mask_truncated
        return fmean([any(batch[t]) and not (masked and t.truncated) for t in batch] or [0])

    def _warn_if_idle(self, policy: str, shares: Mapping[str, float], step: Step) -> None:
        """Say so at once if a policy's first step in this job has nothing to teach it."""
        if not shares or policy in self._seen or step.number <= self.method.idle_steps():
            return
        self._seen.add(policy)
        if not any(shares.values()):
            log.warning(
                "step %d: no turn of %s has an advantage, as when all rewards in each group are "
                "equal. Nothing is learned while this lasts; `cotrain show` prints the turns.",
                step.number,
                " or ".join(shares),
            )


def _check_turns(turns: Sequence[Turn]) -> None:
    """A method may be a user's, and a group's comparison would pass over a reward that is NaN."""
    for turn in turns:
        for name, value in turn.rewards.items():
            if not is_number(value):
                raise UserError(
                    f"the reward '{name}' of {turn.id} must be a finite number, not "
                    f"{value!r:.60}; the limit is ±{LARGEST:g}"
                )
        for name, value in turn.notes.items():
            if not is_number(value, math.inf) and value == value:  # NaN stands for no value
                raise UserError(f"the note '{name}' of {turn.id} is no number: {value!r:.60}")


def _check_credit(advantages: Advantages, roles: Sequence[str]) -> None:
    """A method may be a user's, and any of these faults would quietly skew the gradient."""
    for turn, values in advantages.items():
        if turn.role not in roles:
            raise UserError(f"credit must leave out the turns of '{turn.role}', which only label")
        tokens = len(turn.completion.token_ids)
        if not isinstance(values, Sized) or len(values) != tokens:
            raise UserError(f"credit must give {turn.id} a list of {tokens} values, one a token")
        for value in values:
            if not is_number(value, LARGEST_ADVANTAGE):
                raise UserError(
                    f"credit gives {turn.id} the advantage {value!r:.60} for the reward "
                    f"{turn.reward!r:.60}; it must be a number within ±{LARGEST_ADVANTAGE:g}"
                )
