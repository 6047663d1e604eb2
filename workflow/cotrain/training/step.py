"""One training step: play, give credit, and learn."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from cotrain.core.batches import Gradient, Term, gradient_of
from cotrain.core.credit import Advantages, of_role
from cotrain.core.play import Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.rewards import LARGEST, Reward, add_rewards, is_number
from cotrain.core.roles import Role, Voice
from cotrain.core.schedule import Step
from cotrain.core.turns import Sampler, Turn
from cotrain.engines.learning.critic import Critic
from cotrain.engines.learning.learner import Learner, Statistics
from cotrain.engines.sampling.pool import SamplingPool
from cotrain.errors import UserError
from cotrain.methods.base import Method
from cotrain.process_group import ALONE, ProcessGroup
from cotrain.training.labels import audit_labels

ROUNDING_GAP = 0.1  # more suggests that the sampler is serving other weights than the learner's
LARGEST_ADVANTAGE = 1e15  # the gradient's norm squares it, in float32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Played:
    turns: list[Turn]
    advantages: Advantages
    versions: dict[str, int]  # of the policies that played
    gradient: Advantages  # of the losses that the method has stated


@dataclass(frozen=True)
class Training:
    method: Method
    roles: Mapping[str, Role]
    temperature: float
    learners: Mapping[str, Learner]
    pool: SamplingPool
    world: ProcessGroup = ALONE
    tools: Mapping[str, Tool] | None = None
    critics: Mapping[str, Critic] = field(default_factory=dict)  # by role
    rewards: Mapping[str, Reward] = field(default_factory=dict)  # by role
    mask_truncated: bool = False
    vocabulary_of: Callable[[str], object] = lambda policy: None
    _seen: set[str] = field(default_factory=set)  # the policies that were to learn in this job

    def play(self, step: Step, problems: Sequence[Problem]) -> Played:
        """Play and credit a step on the leader, so that all ranks learn from the same grades."""
        method, versions = self.method, {n: learner.version for n, learner in self.learners.items()}
        step = replace(step, versions=versions)

        async def play(episode: Episode) -> Episode:
            await method.play(episode, step)
            add_rewards(episode, self.rewards)
            return episode

        def lead(samplers: Mapping[str, Sampler]) -> tuple[list[Turn], list[Term]]:
            chosen = method.select_problems(method.as_shown(problems, self.roles), step)
            sampling: dict[str, Any] = {"temperature": self.temperature, "seed": step.seed}
            played = play_all(play, chosen, self.roles, samplers, tools=self.tools, **sampling)
            turns = [turn for episode in played for turn in episode.turns]
            self._check_replays(turns)
            return turns, [term for episode in played for term in episode.losses]

        turns, losses = self._read(*self.pool.lead(lead) or ([], []))
        advantages, gradient = Advantages(), Advantages()
        if self.world.leads:
            _check_turns(turns)
            advantages, gradient = method.credit(turns, step), gradient_of(losses)
            _check_turns(turns)  # since credit may add rewards and notes
            _check_credit({**advantages, **gradient}, method.active_roles())
            if unread := {turn.role for turn in gradient if not turn.log_ratios}:
                raise UserError(
                    f"a loss takes forced turns of a role whose voice has a `reference`, "
                    f"and one of '{min(unread)}' is none"
                )
            audit_labels(turns, problems, method.task)
        return self.world.broadcast(Played(turns, advantages, versions, gradient))

    def _check_replays(self, turns: Sequence[Turn]) -> None:
        """Refuse token ids that a role has taken from a policy with another vocabulary."""
        pairs = {
            (turn.parent.request.policy, turn.request.policy)
            for turn in turns
            if turn.parent and turn.completion.token_ids is turn.parent.completion.token_ids != ()
        }
        for source, reader in pairs:
            if self.vocabulary_of(source) != self.vocabulary_of(reader):
                raise UserError(f"the policies {source} and {reader} need the same tokenizer")

    @cached_property
    def _voices(self) -> dict[str, Voice]:
        return {role: voice for role, voice in self.method.voices().items() if role in self.roles}

    def _read(self, turns: list[Turn], losses: list[Term]) -> tuple[list[Turn], list[Term]]:
        """Give turns their critics' values and their log-ratios, with the help of all ranks."""
        referenced = [role for role, voice in self._voices.items() if voice.reference]
        if self.critics or referenced:
            turns, losses = self.world.broadcast((turns, losses))
        for role, critic in self.critics.items():
            learner = self.learners[self.roles[role].policy]
            critic.compute_values(of_role(turns, role), learner.states)
        for role in referenced:
            own = [
                t for t in of_role(turns, role) if t.completion.stored and t.completion.token_ids
            ]
            found = self.learners[self.roles[role].policy].log_ratios([t.completion for t in own])
            for turn, log_ratios in zip(own, found, strict=True):
                turn.log_ratios = log_ratios
        return turns, losses

    def learn(
        self, step: Step, advantages: Advantages, gradient: Advantages | None = None
    ) -> dict[str, Statistics]:
        """Have each policy take one step, on the turns of those of its roles that are active."""
        active = step.learning
        # A role without a learner is frozen, and so still equal to its start.
        learned: dict[str, Statistics] = {role: {"kl": 0} for role in self.roles}
        for name, learner in self.learners.items():
            batches: dict[tuple[str, type], Advantages] = {}
            for role in (role for role in self.roles if self.roles[role].policy == name):
                own = {turn: values for turn, values in advantages.items() if turn.role == role}
                stated = Gradient({t: v for t, v in (gradient or {}).items() if t.role == role})
                batches |= {(role, type(b)): b for b in [b for b in (stated, own) if b] or [own]}
            learned |= {r: learner.measure(b) for (r, _), b in batches.items() if r not in active}
            taught = {key: batch for key, batch in batches.items() if key[0] in active}
            shares = {role: self._with_advantage(batch) for (role, _), batch in taught.items()}
            for (role, _), statistics in learner.learn(taught).items():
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
        if policy in self._seen or all(step.number <= self._voices[r].warmup for r in shares):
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
    """Refuse rewards and notes that are no numbers. A group's comparison would pass over NaN."""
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
    """Refuse faults of a user's method that would quietly skew the gradient."""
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
