"""One training step: play, give credit, and learn."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import fmean

from cotrain.core.batches import Gradient, Term, gradient_of, turns_of
from cotrain.core.credit import Advantages, equal_parts, of_role
from cotrain.core.flops import Meter, Metered, Shape
from cotrain.core.problem import Problem
from cotrain.core.roles import Role, Voice
from cotrain.core.schedule import Step
from cotrain.core.turns import Sampler, Turn
from cotrain.engines.learning.critic import Critic
from cotrain.engines.learning.learner import Learner, Statistics
from cotrain.engines.sampling.pool import SamplingPool
from cotrain.errors import UserError
from cotrain.process_group import ALONE, ProcessGroup
from cotrain.training.playing import Game, Played

ROUNDING_GAP = 0.1  # more suggests that the sampler is serving other weights than the learner's

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    game: Game
    learners: Mapping[str, Learner]
    pool: SamplingPool
    world: ProcessGroup = ALONE
    critics: Mapping[str, Critic] = field(default_factory=dict)  # by role
    vocabulary_of: Callable[[str], object] = lambda policy: None
    shapes: Mapping[str, Shape] = field(default_factory=dict)  # of the policies that sample here
    meter: Meter = field(default_factory=Meter)  # of the leader's arithmetic in play
    _seen: set[str] = field(default_factory=set)  # the policies that were to learn in this job

    @property
    def roles(self) -> Mapping[str, Role]:
        return self.game.roles

    def play(
        self, step: Step, problems: Sequence[Problem], spares: Sequence[Problem] = ()
    ) -> Played:
        """Play and credit a step on the leader, so that all ranks learn from the same grades."""
        step = replace(step, versions={n: learner.version for n, learner in self.learners.items()})

        def lead(samplers: Mapping[str, Sampler]) -> Played:
            metered = {
                n: Metered(samplers[n], shape, self.meter) for n, shape in self.shapes.items()
            }
            played = self.game.play(step, problems, {**samplers, **metered}, spares)
            self._check_replays(played.turns)
            return played

        played = self._read(self.pool.lead(lead) or Played())
        if self.world.leads:
            self.game.credit(played, step, [*problems, *spares])
        return self.world.broadcast(played)

    def take_flops(self) -> int:
        """Return the arithmetic of all roles since the last call, as the leader has counted it."""
        meters = (self.meter, *(learner.meter for learner in self.learners.values()))
        return self.world.broadcast(sum(meter.take() for meter in meters))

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
        return {r: voice for r, voice in self.game.method.voices().items() if r in self.roles}

    def _read(self, played: Played) -> Played:
        """Give turns their critics' values and their log-ratios, with the help of all ranks."""
        referenced = [role for role, voice in self._voices.items() if voice.reference]
        if self.critics or referenced:
            played = self.world.broadcast(played)
        for role, critic in self.critics.items():
            learner = self.learners[self.roles[role].policy]
            critic.compute_values(of_role(played.turns, role), learner.states)
        for role in referenced:
            self._read_log_ratios(played.turns, role)
        return played

    def _read_log_ratios(self, turns: Iterable[Turn], role: str) -> None:
        own = [t for t in of_role(turns, role) if t.completion.stored and t.completion.token_ids]
        found = self.learners[self.roles[role].policy].log_ratios([t.completion for t in own])
        for turn, log_ratios in zip(own, found, strict=True):
            turn.log_ratios = log_ratios

    def _restated(self, losses: Sequence[Term], key: tuple[str, type], number: int) -> Gradient:
        """Return the gradient of a minibatch of a role's stated losses, at its present weights."""
        role = key[0]
        own = [term for term in losses if of_role(turns_of(term), role)]
        terms = equal_parts(own, self.game.train.minibatches)[number]
        if number:
            self._read_log_ratios({turn: 0 for term in terms for turn in turns_of(term)}, role)
        return Gradient({t: v for t, v in gradient_of(terms).items() if t.role == role})

    def learn(self, step: Step, played: Played) -> dict[str, Statistics]:
        """Have each policy take one step, on the turns of those of its roles that are active."""
        advantages, restate = played.advantages, partial(self._restated, played.losses)
        active = step.learning
        # A role without a learner is frozen, and so still equal to its start.
        learned: dict[str, Statistics] = {role: {"kl": 0} for role in self.roles}
        for name, learner in self.learners.items():
            batches: dict[tuple[str, type], Advantages] = {}
            for role in (role for role in self.roles if self.roles[role].policy == name):
                own = {turn: values for turn, values in advantages.items() if turn.role == role}
                stated = Gradient({t: v for t, v in played.gradient.items() if t.role == role})
                batches |= {(role, type(b)): b for b in [b for b in (stated, own) if b] or [own]}
            learned |= {r: learner.measure(b) for (r, _), b in batches.items() if r not in active}
            taught = {key: batch for key, batch in batches.items() if key[0] in active}
            shares = {role: self._with_advantage(batch) for (role, _), batch in taught.items()}
            for (role, _), statistics in learner.learn(taught, restate).items():
                learned[role] = statistics | {"with_advantage": shares[role]}
            self._warn_if_idle(name, shares, step)
        for role, statistics in learned.items():
            if (gap := statistics.get("sampler_gap", 0)) > ROUNDING_GAP:
                log.warning(
                    "step %d: %s has a sampler_gap of %.2f, beyond rounding", step.number, role, gap
                )
        moving = {role for role in active if self.roles[role].policy in self.learners}
        return {
            role: values | {"learns": role in moving} | (played.counts if role in moving else {})
            for role, values in learned.items()
        }

    def _with_advantage(self, batch: Advantages) -> float:
        """Return the share of a role's credited turns that bring an advantage into the loss."""
        masked = self.game.train.loss.mask_truncated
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
