"""The first half of a step: play its problems, reward the turns, and give them credit."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

from cotrain.config.training import Train
from cotrain.core.batches import Term, gradient_of
from cotrain.core.credit import Advantages, of_role
from cotrain.core.play import Episode, Tool, play_all
from cotrain.core.problem import Problem
from cotrain.core.rewards import (
    LARGEST,
    OVERLONG,
    Sample,
    WeightedReward,
    add_rewards,
    is_number,
    overlong_reward,
)
from cotrain.core.roles import Role
from cotrain.core.schedule import Step
from cotrain.core.turns import Sampler, Turn
from cotrain.errors import UserError
from cotrain.methods.base import LATE_REWARDS, Method
from cotrain.training.labels import audit_labels

LARGEST_ADVANTAGE = 1e15  # the gradient's norm squares it, in float32


@dataclass
class Played:
    turns: list[Turn] = field(default_factory=list)  # that are given credit
    losses: list[Term] = field(default_factory=list)  # that the method has stated
    dropped: list[Turn] = field(default_factory=list)  # by dynamic sampling
    counts: dict[str, int] = field(default_factory=dict)  # of dynamic sampling
    advantages: Advantages = field(default_factory=dict)
    gradient: Advantages = field(default_factory=dict)  # of the losses
    versions: Mapping[str, int] = field(default_factory=dict)  # of the policies that played

    @property
    def all_turns(self) -> list[Turn]:
        return self.turns + self.dropped


@dataclass(frozen=True)
class Game:
    """A method with all that it needs to play, except for the samplers."""

    method: Method
    roles: Mapping[str, Role]
    train: Train
    tools: Mapping[str, Tool] | None = None
    rewards: Mapping[str, Sequence[WeightedReward]] = field(default_factory=dict)  # by role

    def play(
        self,
        step: Step,
        problems: Sequence[Problem],
        samplers: Mapping[str, Sampler],
        spares: Sequence[Problem] = (),
    ) -> Played:
        """Play a step. Under dynamic sampling, `spares` replace the problems that teach nothing."""
        episodes, counts = self._play(step, problems, samplers), {}
        kept, wanted = episodes, len(problems)
        if self.train.dynamic_sampling:
            turns = [t for episode in episodes for t in episode.turns if t.role in step.learning]
            if turns and not any(t.unscored or t.rewards.keys() - {OVERLONG} for t in turns):
                raise UserError(f"train.dynamic_sampling: {LATE_REWARDS}")
            kept, refills = [e for e in episodes if self._teaches(e, step)], 0
            while len(kept) < wanted and spares and refills < self.train.max_refills:
                # As many as should fill the step, going by the share that has taught so far.
                needed = (wanted - len(kept)) * len(episodes) / len(kept) if kept else wanted
                count = min(math.ceil(needed), wanted)
                more = self._play(step, spares[:count], samplers)
                episodes, spares, refills = episodes + more, spares[count:], refills + 1
                kept = [*kept, *(e for e in more if self._teaches(e, step))][:wanted]
            counts = {"refills": refills, "problems_played": len(episodes)}
            counts["problems_kept"] = len(kept)
        places = set(map(id, kept))
        return Played(
            turns=[turn for episode in kept for turn in episode.turns],
            losses=[term for episode in kept for term in episode.losses],
            dropped=[turn for e in episodes if id(e) not in places for turn in e.turns],
            counts=counts,
            versions=step.versions,
        )

    def credit(self, played: Played, step: Step, problems: Sequence[Problem]) -> None:
        """Add the advantages and the stated losses' gradient. `problems` have their gold."""
        method = self.method
        _check_turns(played.all_turns)
        played.advantages = method.credit(played.turns, step) if played.turns else {}
        played.gradient = gradient_of(played.losses)
        _check_turns(played.turns)  # since credit may add rewards and notes
        _check_credit({**played.advantages, **played.gradient}, method.active_roles())
        if unread := {turn.role for turn in played.gradient if not turn.log_ratios}:
            raise UserError(
                f"a loss takes forced turns of a role whose voice has a `reference`, "
                f"and one of '{min(unread)}' is none"
            )
        audit_labels(played.all_turns, problems, method.task)

    def _play(
        self, step: Step, problems: Sequence[Problem], samplers: Mapping[str, Sampler]
    ) -> list[Episode]:
        async def play(episode: Episode) -> Episode:
            await self.method.play(episode, step)
            return episode

        chosen = self.method.select_problems(self.method.as_shown(problems, self.roles), step)
        sampling: dict[str, Any] = {"temperature": self.train.temperature, "seed": step.seed}
        episodes = play_all(play, chosen, self.roles, samplers, tools=self.tools, **sampling)
        self._reward(episodes, {problem.id: problem for problem in problems}, step)
        return episodes

    def _reward(
        self, episodes: Sequence[Episode], whole: Mapping[str, Problem], step: Step
    ) -> None:
        """Add the study's rewards, with one call of each for all episodes."""
        samples = {
            turn: Sample(whole.get(shown.id, shown), shown, turn.text, turn.completion.token_ids)
            for episode in episodes
            for turn in episode.turns
            if turn.replayed_version is None and (shown := episode.problem)
        }
        for role, rewards in self.rewards.items():
            add_rewards(rewards, {t: samples[t] for t in of_role(samples, role)}, step.number - 1)
        if buffer := self.train.overlong_buffer:
            voices = self.method.voices()
            learners = {role for role in step.taken if voices[role].learns and voices[role].samples}
            for turn in (turn for turn in samples if turn.role in learners and not turn.unscored):
                penalty = overlong_reward(turn, buffer, self.train.overlong_penalty)
                turn.rewards = turn.rewards | {OVERLONG: penalty}

    def _teaches(self, episode: Episode, step: Step) -> bool:
        """Return whether the samples of a learning role differ in more than their length."""
        if any(not turn.notes.get("kept", True) for turn in episode.turns):  # by a method's filter
            return False
        rewards: dict[str, dict[Turn, float]] = {role: defaultdict(float) for role in step.learning}
        for turn in (t for t in episode.turns if t.role in rewards and not t.unscored):
            parts = (value for name, value in turn.rewards.items() if name != OVERLONG)
            rewards[turn.role][turn.sample] += sum(parts)
        return any(len(set(own.values())) > 1 for own in rewards.values())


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
