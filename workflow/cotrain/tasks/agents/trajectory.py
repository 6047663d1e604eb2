"""One episode in a text environment, in evaluation and in training alike."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from cotrain.core.conversation import Conversation
from cotrain.core.grade import Grade
from cotrain.core.play import Episode
from cotrain.core.segments import Level, Move, Segment, View
from cotrain.core.tags import EXECUTOR, PLANNER
from cotrain.core.turns import Turn
from cotrain.environments.protocol import Outcome
from cotrain.environments.session import Session
from cotrain.errors import UserError
from cotrain.tasks.agents.moves import read_move


@dataclass
class AgentStep:
    turn: Turn
    move: Move | None  # unless the turn could not be read
    outcome: Outcome | None = None  # of an action
    gain: float = 0  # in score


@dataclass
class SubTrajectory:
    """One role's work on one goal, in one conversation."""

    conversation: Conversation
    level: Level
    goal: str
    parent: Turn | None
    steps: list[AgentStep] = field(default_factory=list)
    next_view: View | None = None  # if it was cut off

    @property
    def gain(self) -> float:
        return sum(step.gain for step in self.steps)

    def segment(self) -> Segment:
        """Return it with its turns' rewards, and without the turns that could not be read."""
        moves = (replace(step.move, reward=step.turn.reward) for step in self.steps if step.move)
        return Segment(self.level, self.goal, tuple(moves), self.next_view, "online")


class Trajectory:
    """Holds an environment inside `async with`. Its problem's question names the variation."""

    def __init__(self, episode: Episode, show: Callable[[View], str], max_steps: int) -> None:
        if episode.info.setdefault("trajectory", self) is not self:
            raise UserError("each episode in an environment needs its own `episode.branch()`")
        episode.root = f"{episode.root} {episode.name}".rstrip()
        self.session = Session(episode.root, episode.use)
        self.parts: list[SubTrajectory] = []
        self.steps: list[AgentStep] = []  # of all parts, in order
        self.length = 0  # actions, and turns that could not be read
        self._episode, self._show, self._max_steps = episode, show, max_steps

    async def __aenter__(self) -> Self:
        await self._episode.places.acquire()
        await self.session.reset(self._episode.problem.question)
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        if error is None:
            await self.session.release()
            self._episode.places.release()
            score = self.session.latest.score
            for turn in self._episode.turns:
                turn.grade = Grade("right" if self.session.won else "wrong", None, progress=score)

    @property
    def goal(self) -> str:
        return self.session.goal

    @property
    def observation(self) -> str:
        return self._show(View(self.session.latest.observation))

    @property
    def overflowed(self) -> bool:
        return any(step.turn.overflowed for step in self.steps)

    @property
    def over(self) -> bool:
        return self.session.over or self.overflowed or self.length >= self._max_steps

    async def act(self, turn: Turn, action: str | None) -> float:
        """Take the action that a turn names, and return the change in score. None costs a step."""
        move = Move(View(self.session.latest.observation), action) if action else None
        return await self._take(self._note(turn, move))

    async def play(self, role: str, one_sample: bool = False) -> None:
        """Have a planner and its executor, or else one flat agent, play to the end."""
        if role != PLANNER:
            await self._execute(self._begin(role, "flat", self.goal, one_sample=one_sample))
            return
        planning, done = self._begin(role, "high", self.goal), tuple[str, ...]()
        while not self.over:
            step = await self._speak(planning, done)
            if step.move:
                await self._execute(part := self._begin(EXECUTOR, "low", step.move.text, step.turn))
                step.gain = part.gain
                done = tuple(taken.move.text for taken in part.steps if taken.move)
        self._cut_off(planning, done)

    async def _execute(self, part: SubTrajectory) -> None:
        while not self.over:
            await self._take(step := await self._speak(part))
            if step.move and step.move.hands_back:
                return
        self._cut_off(part)

    async def _speak(self, part: SubTrajectory, done: tuple[str, ...] = ()) -> AgentStep:
        view = View(self.session.latest.observation, done)
        part.conversation.observe(self._show(view))
        turn = await part.conversation.speak(parent=part.parent)
        part.steps.append(self._note(turn, read_move(part.level, view, turn.text)))
        return part.steps[-1]

    def _note(self, turn: Turn, move: Move | None) -> AgentStep:
        if not turn.overflowed:
            turn.notes["parse_failure"] = move is None
            self.length += move is None
        self.steps.append(AgentStep(turn, move))
        return self.steps[-1]

    async def _take(self, step: AgentStep) -> float:
        if step.move:
            self.length += 1
            step.gain = await self.session.step(step.move.text)
            step.outcome = self.session.latest
        return step.gain

    def _begin(
        self,
        role: str,
        level: Level,
        goal: str,
        parent: Turn | None = None,
        one_sample: bool = False,
    ) -> SubTrajectory:
        conversation = Conversation(self._episode, role, {"question": goal}, one_sample)
        self.parts.append(SubTrajectory(conversation, level, goal, parent))
        return self.parts[-1]

    def _cut_off(self, part: SubTrajectory, done: tuple[str, ...] = ()) -> None:
        if not (self.session.over or part.conversation.overflowed):
            part.next_view = View(self.session.latest.observation, done)
