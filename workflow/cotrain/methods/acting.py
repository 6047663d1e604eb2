"""How agents play an episode in a text environment, in evaluation and in online rounds alike."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cotrain.core.play import Episode
from cotrain.core.segments import Level, Move, Segment, View
from cotrain.core.thread import Thread
from cotrain.core.turns import Turn
from cotrain.environments.protocol import Outcome
from cotrain.environments.session import Session
from cotrain.tasks.agents import EXECUTOR, PLANNER, AgentTask, read_move, write_move

Levels = Mapping[str, Level]  # by role
HIERARCHY: Levels = {PLANNER: "high", EXECUTOR: "low"}
FLAT: Levels = {EXECUTOR: "flat"}


@dataclass
class Deed:
    turn: Turn
    move: Move | None  # unless the turn could not be read
    outcome: Outcome | None = None  # of an action
    gain: float = 0  # in score


@dataclass
class Effort:
    """A thread, and what came of it."""

    thread: Thread
    level: Level
    deeds: list[Deed] = field(default_factory=list)
    sequel: View | None = None  # if it was cut off

    @property
    def gain(self) -> float:
        return sum(deed.gain for deed in self.deeds)


class Attempt:
    """One episode. Its problem's question names the variation."""

    def __init__(self, episode: Episode, task: AgentTask, levels: Levels, max_steps: int) -> None:
        self.session = Session(episode.problem.id, episode.use)
        self.efforts: list[Effort] = []
        self.deeds: list[Deed] = []  # of all efforts, in order
        self.steps = 0  # actions, and turns that could not be read
        self._episode, self._task, self._levels, self._max_steps = episode, task, levels, max_steps

    async def play(self) -> None:
        await self.session.reset(self._episode.problem.question)
        if PLANNER in self._levels:
            await self._plan(self._begin(PLANNER, self.session.goal))
        else:
            await self._execute(self._begin(EXECUTOR, self.session.goal))
        await self.session.release()

    @property
    def overflowed(self) -> bool:
        return any(effort.thread.overflowed for effort in self.efforts)

    async def _plan(self, planning: Effort) -> None:
        done: tuple[str, ...] = ()
        while self._goes_on():
            deed = await self._speak(planning, done)
            if deed.move:
                execution = self._begin(EXECUTOR, deed.move.text, deed.turn)
                await self._execute(execution)
                deed.gain = execution.gain
                done = tuple(taken.move.text for taken in execution.deeds if taken.move)
        self._cut_off(planning, done)

    async def _execute(self, execution: Effort) -> None:
        while self._goes_on():
            deed = await self._speak(execution)
            if deed.move:
                self.steps += 1
                deed.gain = await self.session.step(deed.move.text)
                deed.outcome = self.session.latest
                if deed.move.hands_back:
                    return
        self._cut_off(execution)

    async def _speak(self, effort: Effort, done: tuple[str, ...] = ()) -> Deed:
        view = View(self.session.latest.observation, done)
        turn = await effort.thread.speak(self._task.show(view))
        deed = Deed(turn, read_move(effort.level, view, turn.text))
        if not effort.thread.overflowed:
            turn.notes["parse_failure"] = deed.move is None
            self.steps += deed.move is None
        effort.deeds.append(deed)
        self.deeds.append(deed)
        return deed

    def _begin(self, role: str, goal: str, parent: Turn | None = None) -> Effort:
        self.efforts.append(Effort(Thread(self._episode, role, goal, parent), self._levels[role]))
        return self.efforts[-1]

    def _goes_on(self) -> bool:
        return not (self.session.over or self.overflowed or self.steps >= self._max_steps)

    def _cut_off(self, effort: Effort, done: tuple[str, ...] = ()) -> None:
        if not (self.session.latest.done or effort.thread.overflowed):
            effort.sequel = View(self.session.latest.observation, done)


async def retell(episode: Episode, task: AgentTask, role: str, segment: Segment) -> Thread:
    """A stored segment as the role's turns, as far as its context reaches."""
    thread = Thread(episode, role, segment.goal)
    for move in segment.moves:
        turn = await thread.speak(task.show(move.view), write_move(segment.level, move))
        if thread.overflowed:
            break
        turn.rewards = {"outcome": move.reward}
    return thread


def as_segment(effort: Effort) -> Segment:
    """With its turns' rewards. Those that could not be read changed nothing, and are left out."""
    moves = (replace(deed.move, reward=deed.turn.reward) for deed in effort.deeds if deed.move)
    return Segment(effort.level, effort.thread.goal, tuple(moves), effort.sequel, "online")
