"""Multi²: Park and Kwon 2026, arXiv 2606.03698.

This follows its final code release. The paper's equations were unavailable.

Departures:

- V is read before the action and Q after it, and no gradient of theirs reaches the policy.
- Stored data also hold perturbed and failed episodes.
- Online rounds keep the offline critic and objective, and have a real KL term on fresh turns.
- Online, an executor's subtask earns 1 if it raised the score or the episode was won, so that
  fresh and stored rewards have one scale.
- Turns end with a closing tag, and the prompts are our own.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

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
from cotrain.core.turns import Turn
from cotrain.errors import UserError
from cotrain.methods.acting import FLAT, HIERARCHY, Attempt, Effort, Levels, as_segment, retell
from cotrain.methods.base import Method, RoundMethod
from cotrain.store.segments import SEGMENTS
from cotrain.tasks.agents import EXECUTOR, PLANNER, AgentTask


class AgentMethod(Method):
    """As it is, this is what `sft` means in an environment."""

    roles: ClassVar[tuple[str, ...]] = (PLANNER, EXECUTOR)
    levels: ClassVar[Levels] = HIERARCHY
    separate_policies = True

    @classmethod
    def voices(cls, task: AgentTask) -> dict[str, Voice]:
        return {role: task.voice(level) for role, level in cls.levels.items()}


class Online(Section):
    after_rounds: NonNegativeInt = 1
    """Offline rounds that come first."""
    max_steps: PositiveInt = 50
    """Of an episode. Each step of training plays `train.problems_per_step` of them."""
    replay: PositiveInt = 2000
    """Segments that each role remembers. Stored ones fill what fresh ones have not yet."""
    keep_unrewarded: float = Field(0.1, ge=0, le=1)
    """The share of fresh segments without a positive reward that is learned from."""


class OfflineRl(AgentMethod, RoundMethod):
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

    task: AgentTask
    options: Options

    def __init__(self, task: AgentTask, samples: int, options: Options) -> None:
        super().__init__(task, samples, options)
        self._stored: dict[str, list[Segment]] = {}
        self._drawn: dict[str, tuple[str, Segment]] = {}  # for this step, by the id of a problem
        self._fresh: dict[str, list[tuple[str, Segment]]] = {}  # likewise
        capacity = options.online.replay if options.online else 0
        self._replay = {role: deque[Segment](maxlen=capacity) for role in self.learners()}

    @classmethod
    def options_in_round(cls, options: Mapping[str, Any], number: int) -> dict[str, Any]:
        online = cls.Options(**options).online
        is_online = online is not None and number > online.after_rounds
        return {name: value for name, value in options.items() if name != "online" or is_online}

    def learners(self) -> tuple[str, ...]:
        return (EXECUTOR,)

    def generates(self) -> bool:
        return self.options.online is not None

    def critics(self) -> dict[str, Critic]:
        return dict.fromkeys(self.learners(), self.options.critic)

    def check_run(self, rounds: int, steps: int) -> None:
        if self.options.critic_warmup >= steps:
            raise UserError(
                f"critic_warmup: it takes all {steps} steps of the run, so no policy would learn"
            )
        if self.options.online and self.options.online.after_rounds >= rounds:
            raise UserError(
                f"online.after_rounds: it must be below `rounds`, which is {rounds}, "
                "or no round would be online"
            )

    def idle_steps(self) -> int:
        return self.options.critic_warmup

    def stock(self, segments: Sequence[Segment]) -> None:
        for role in self.learners():
            own = [segment for segment in segments if segment.level == self.levels[role]]
            self._stored[role] = rng("stored segments").sample(own, len(own))

    def agenda(self, problems: Sequence[Problem], step: Step) -> Sequence[Problem]:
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
        thread = await retell(episode, self.task, role, segment)
        thread.turns[0].notes["dropped_too_long"] = thread.overflowed
        if not thread.overflowed:  # a part of it would lack the reward
            await thread.link(self.task.show(segment.sequel) if segment.sequel else None)

    async def _explore(self, episode: Episode, step: Step) -> None:
        online = self.options.online
        assert online is not None
        attempt = Attempt(episode, self.task, self.levels, online.max_steps)
        await attempt.play()
        session, chance = attempt.session, rng(step.seed, "kept", episode.problem.id)
        kept = self._fresh[episode.problem.id] = []
        for effort in (effort for effort in attempt.efforts if effort.deeds):
            role, rewarded = effort.thread.role, _reward(effort, session.won) > 0
            wanted = rewarded or chance.random() < online.keep_unrewarded
            if wanted and role in self._replay:
                await effort.thread.link(self.task.show(effort.sequel) if effort.sequel else None)
                kept.append((role, as_segment(effort)))
        if attempt.deeds:
            attempt.deeds[0].turn.notes |= {
                "correct": session.won,
                "score": session.latest.score,
                "overflow": attempt.overflowed,
                "restarts": session.restarts,
            }

    def credit(self, turns: Sequence[Turn], step: Step) -> Advantages:
        for name in sorted(self._fresh):  # not in the order in which the episodes ended
            for role, segment in self._fresh.pop(name):
                self._replay[role].extend([segment] if segment.moves else [])
        if step.number == 1 and not self.generates() and not any("q" in t.notes for t in turns):
            raise UserError(
                "no stored segment of the first step fits its role's context; "
                "raise max_context_tokens, or set environment.observation_words"
            )
        if step.number <= self.idle_steps():
            return {}
        # Every weight is positive, so a turn that could not be read would be taught.
        taught = [
            turn for turn in turns if "q" in turn.notes and not turn.notes.get("parse_failure")
        ]
        for turn in taught:
            turn.notes["weight"] = self._weight(turn.notes["q"] - turn.notes["v"])
        return {turn: [turn.notes["weight"]] * len(turn.completion.token_ids) for turn in taught}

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

    options: Options

    def learners(self) -> tuple[str, ...]:
        return (PLANNER, EXECUTOR) if self.options.planner_learns else (EXECUTOR,)


class Flat(OfflineRl):
    """Multi²'s control: one agent without a planner, with the same data and offline RL."""

    roles = (EXECUTOR,)
    levels = FLAT


def _reward(effort: Effort, won: bool) -> float:
    """Put rewards on its turns, and return their sum."""
    for deed in effort.deeds:
        deed.turn.rewards = {"outcome": 0 if effort.level == "low" else deed.gain}
    last = effort.deeds[-1]
    if effort.level == "low" and last.move and effort.sequel is None:
        last.turn.rewards = {"outcome": float(won or effort.gain > 0)}
    return sum(deed.turn.reward for deed in effort.deeds)
