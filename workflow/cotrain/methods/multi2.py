"""Multi²: Park and Kwon 2026, arXiv 2606.03698.

This follows its final code release. The paper's equations were unavailable.

Departures:

- V is read before the action and Q after it, and no gradient of theirs reaches the policy.
- The loss has no term for the policy's own actions. The authors' settings have a weight for one,
  `lambda_adv`.
- Stored data also hold perturbed and failed episodes.
- Online rounds keep the offline critic and objective, and have a real KL term on fresh turns.
- Online, an executor's subtask earns 1 if it raised the score or the episode was won, so that
  fresh and stored rewards have one scale.
- Turns end with a closing tag, and the prompts are our own.
- Rules split ScienceWorld's paths after each milestone, where the authors ask GPT-4o.
- One update follows each step's episodes, where the authors make 50 after 10 episodes.
- Every episode counts in the mean, success is the full score, and no top-p or top-k is used.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from cotrain.config.base import Section
from cotrain.config.environment import Critic
from cotrain.core.credit import Advantages
from cotrain.core.play import Episode
from cotrain.core.problem import Problem
from cotrain.core.roles import Voice
from cotrain.core.schedule import Step
from cotrain.core.seeds import rng
from cotrain.core.segments import Segment
from cotrain.core.tags import EXECUTOR, PLANNER
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.base import Method, changed
from cotrain.tasks.agents.stored import SEGMENTS
from cotrain.tasks.agents.task import AgentTask
from cotrain.tasks.agents.trajectory import SubTrajectory


class Online(Section):
    after_rounds: NonNegativeInt = 1
    """Offline rounds that come first."""
    max_steps: PositiveInt = 50
    """Of an episode. Each step of training plays `train.problems_per_step` of them."""
    replay: PositiveInt = 2000
    """Segments that each role remembers. Stored ones fill what fresh ones have not yet."""
    keep_unrewarded: float = Field(0.1, ge=0, le=1)
    """The share of fresh segments without a positive reward that is learned from."""


class OfflineRl(Method):
    class Options(Section):
        segments: PositiveInt = 16
        """Stored segments that each learning role reads in a step."""
        beta: NonNegativeFloat = 10
        """β. A turn weighs exp(β · advantage), so 0 merely goes on imitating."""
        max_weight: float = Field(20, ge=1)
        critic: Critic = Critic()
        critic_warmup: NonNegativeInt = 0
        """The first steps, in which only the critic learns."""
        online: Online | None = None
        """Go on with rounds that play. The default is to stay offline."""

    needs = ("environment", "trajectories")
    task: AgentTask
    options: Options

    def __init__(self, task: AgentTask, samples: int, options: Options) -> None:
        super().__init__(task, samples, options)
        self._drawn: dict[str, tuple[str, Segment]] = {}  # for this step, by the id of a problem
        self._fresh: dict[str, list[tuple[str, Segment]]] = {}  # likewise
        capacity = options.online.replay if options.online else 0
        self._replay = {role: deque[Segment](maxlen=capacity) for role in self._learners()}

    def voices(self) -> dict[str, Voice]:
        options, voices = self.options, super().voices()
        voices = changed(voices, *voices, samples=options.online is not None, learns=False)
        return changed(
            voices, *self._replay, learns=True, critic=options.critic, warmup=options.critic_warmup
        )

    def unread_options(self, round_: int) -> set[str]:
        online = self.options.online
        return set() if online and round_ > online.after_rounds else {"online"}

    def _learners(self) -> tuple[str, ...]:
        return (EXECUTOR,)

    def check_run(self, rounds: int, steps: int, further_rewards: bool) -> None:
        if self.options.critic_warmup >= steps:
            raise UserError(
                f"critic_warmup: it takes all {steps} steps of the run, so no policy would learn"
            )
        if self.options.online and self.options.online.after_rounds >= rounds:
            raise UserError(
                f"online.after_rounds: it must be below `rounds`, which is {rounds}, "
                "or no round would be online"
            )

    @cached_property
    def _stored(self) -> dict[str, list[Segment]]:
        levels = self.task.levels(self.roles)
        own = {r: [s for s in self.segments if s.level == levels[r]] for r in self._replay}
        return {role: rng("stored segments").sample(of, len(of)) for role, of in own.items()}

    def select_problems(self, problems: Sequence[Problem], step: Step) -> Sequence[Problem]:
        self._drawn = {}
        for role, replay in self._replay.items():
            room = replay.maxlen - len(replay) if replay.maxlen else None
            memory = [*self._stored[role][:room], *replay]
            count = min(self.options.segments, len(memory))
            for place in rng(step.seed, "segments", role).sample(range(len(memory)), count):
                self._drawn[f"stored {role} {place}"] = role, memory[place]
        return [*problems, *(Problem(name, "") for name in self._drawn)]

    async def play(self, episode: Episode, step: Step) -> None:
        if episode.problem.id in self._drawn:
            await self._recall(episode, *self._drawn[episode.problem.id])
        else:
            await self._explore(episode, step)

    async def _recall(self, episode: Episode, role: str, segment: Segment) -> None:
        conversation = await self.task.replay(episode, role, segment)
        conversation.turns[0].notes["dropped_too_long"] = conversation.overflowed
        if not conversation.overflowed:  # a part of it would lack the reward
            await conversation.link(self.task.show(segment.sequel) if segment.sequel else None)

    async def _explore(self, episode: Episode, step: Step) -> None:
        online = self.options.online
        assert online is not None
        async with self.task.start(episode, online.max_steps) as trajectory:
            await trajectory.play(self.roles[0])
        session, chance = trajectory.session, rng(step.seed, "kept", episode.problem.id)
        kept = self._fresh[episode.problem.id] = []
        for part in (part for part in trajectory.parts if part.steps):
            role, rewarded = part.conversation.role, _reward(part, session.won) > 0
            wanted = rewarded or chance.random() < online.keep_unrewarded
            if wanted and role in self._replay:
                following = self.task.show(part.next_view) if part.next_view else None
                await part.conversation.link(following, part.parent)
                kept.append((role, part.segment()))
        episode.turns[0].notes |= {
            "correct": session.won,
            "score": session.latest.score,
            "overflow": trajectory.overflowed,
            "restarts": session.restarts,
        }

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        for name in sorted(self._fresh):  # not in the order in which the episodes ended
            for role, segment in self._fresh.pop(name):
                self._replay[role].extend([segment] if segment.moves else [])
        if step.number == 1 and not self.options.online and not any(turn.values for turn in turns):
            raise UserError(
                "no stored segment of the first step fits its role's context; "
                "raise max_context_tokens, or set environment.observation_words"
            )
        if step.number <= self.options.critic_warmup:
            return {}
        advantages = {}
        for turn in turns:
            # Every weight is positive, so a turn that could not be read would be taught.
            if turn.values and not turn.notes.get("parse_failure"):
                weight = turn.notes["weight"] = self._weight(turn.values[0] - turn.values[1])
                advantages[turn] = [weight] * len(turn.completion.token_ids)
        return advantages

    def _weight(self, advantage: float) -> float:
        return math.exp(min(self.options.beta * advantage, math.log(self.options.max_weight)))

    def state(self) -> dict[str, Any]:
        return {r: SEGMENTS.dump_python(list(own), mode="json") for r, own in self._replay.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        for role, replay in self._replay.items():
            replay.clear()
            replay.extend(SEGMENTS.validate_python(state[role]))


class Multi2(OfflineRl):
    """A planner names subtasks, and an executor learns them by offline RL (Multi²)."""

    class Options(OfflineRl.Options):
        planner_learns: bool = False
        """Give the planner a critic too, and train it on the episodes' changes in score."""

    roles = (PLANNER, EXECUTOR)
    options: Options

    def _learners(self) -> tuple[str, ...]:
        return (PLANNER, EXECUTOR) if self.options.planner_learns else (EXECUTOR,)


class Flat(OfflineRl):
    """Multi²'s control: one agent without a planner, with the same data and offline RL."""

    roles = (EXECUTOR,)


def _reward(part: SubTrajectory, won: bool) -> float:
    """Put rewards on its turns, and return their sum."""
    for step in part.steps:
        step.turn.rewards = {"outcome": 0 if part.level == "low" else step.gain}
    last = part.steps[-1]
    if part.level == "low" and last.move and part.next_view is None:
        last.turn.rewards = {"outcome": float(won or part.gain > 0)}
    return sum(step.turn.reward for step in part.steps)
