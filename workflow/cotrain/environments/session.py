"""One episode's hold on an environment."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from cotrain.environments.calls import ENVIRONMENT, Call
from cotrain.environments.protocol import Outcome, Subtask


@dataclass
class Session:
    """It calls the environment for one episode, and keeps the latest outcome."""

    name: str
    use: Callable[[str, Any], Awaitable[Any]]
    goal: str = ""
    first_observation: str = ""
    latest: Outcome = field(default=Outcome("", 0, False))
    restarts: int = 0

    async def reset(self, variation: str) -> None:
        self.goal, self.first_observation = await self._call("reset", variation)
        self.latest = Outcome(self.first_observation, 0, False)

    async def step(self, action: str) -> float:
        """Take an action, and return the change in score."""
        before = self.latest
        self.latest = await self._call("step", action)
        return self.latest.score - before.score

    async def solve(self, variation: str) -> list[Subtask]:
        return await self._call("solve", variation)

    async def distractions(self) -> list[str]:
        return await self._call("distractions")

    async def release(self) -> None:
        await self.use(ENVIRONMENT, Call(self.name, "release"))

    @property
    def over(self) -> bool:
        return self.latest.done

    @property
    def won(self) -> bool:
        return self.latest.score == 1

    async def _call(
        self, method: Literal["reset", "step", "solve", "distractions"], argument: str = ""
    ) -> Any:
        reply = await self.use(ENVIRONMENT, Call(self.name, method, argument))
        self.restarts += reply.restarts
        return reply.value
