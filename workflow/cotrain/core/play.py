"""Play is async code for one problem. This driver batches the requests of many."""

import asyncio
import selectors
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

from cotrain.core.problem import Problem
from cotrain.core.roles import Prompt, Role
from cotrain.core.seeds import derive_seed
from cotrain.core.turns import Completion, Request, Sampler, Turn
from cotrain.errors import UserError

Tool = Callable[[Sequence[Any]], Sequence[Any]]  # from a batch of arguments to their results
DICTATE = "dictate"  # the tool from a role, a request and a text to the completion that says it


@runtime_checkable
class Scarce(Protocol):
    """A tool that only so many episodes can use at once. The others wait to begin."""

    capacity: int


@dataclass
class Episode:
    """One problem being played."""

    problem: Problem
    roles: Mapping[str, Role]
    temperature: float
    seed: int
    submit: Callable[[Request], Awaitable[Completion]]
    use: Callable[[str | Tool, Any], Awaitable[Any]]  # a tool, or the name of one
    turns: list[Turn] = field(default_factory=list)
    _asked: Counter[str] = field(default_factory=Counter)

    async def ask(
        self,
        role: str,
        n: int = 1,
        *,
        parent: Turn | None = None,
        temperature: float | None = None,
        offsets: bool = False,
        entropies: bool = False,
        fields: Mapping[str, str] | None = None,
        heard: str = "",
    ) -> list[Turn]:
        """Have `role` speak `n` times. `fields` fill its prompt, along with the question."""
        speaker = self.roles[role]
        fields = {"question": self.problem.question, **(fields or {})}
        if unfilled := {*speaker.fields, *speaker.prompt.placeholders} - fields.keys():
            raise UserError(f"the prompt of '{role}' has {{{min(unfilled)}}}; pass it in `fields`")
        prompt = speaker.prompt.fill(**fields)
        request = Request(
            speaker.policy,
            replace(prompt, heard=heard),
            speaker.stop,
            speaker.max_new_tokens,
            self.temperature if temperature is None else temperature,
            self.seed,
            offsets,
            entropies,
            max_context=speaker.max_context,
        )
        return await self._sample(role, request, n, parent)

    async def resume(self, earlier: Turn, prompt: Prompt, parent: Turn | None) -> Turn:
        """Have a role go on after its `earlier` turn, whose token ids stay as they were sampled."""
        history = (*earlier.completion.prompt_ids, *earlier.completion.token_ids)
        request = replace(earlier.request, prompt=prompt, history=history)
        (turn,) = await self._sample(earlier.role, request, 1, parent)
        turn.first = earlier.sample
        return turn

    def dictating(self, role: str, text: str) -> "Episode":
        """Here the role says `text`, in exactly the context that sampling would give it."""
        return replace(self, submit=lambda request: self.use(DICTATE, (role, request, text)))

    async def dictate(self, role: str, text: str, **asking: Any) -> Turn:
        (turn,) = await self.dictating(role, text).ask(role, **asking)
        return turn

    def echo(self, role: str, turn: Turn) -> Turn:
        """Have `role` repeat a turn token for token, in that turn's context."""
        request = replace(turn.request, policy=self.roles[role].policy)
        repeated = replace(turn.completion, logprobs=(), entropies=(), stored=True)
        return self.recall(
            Turn(f"{turn.id}/{role}.0", turn.problem_id, role, request, repeated, turn)
        )

    def recall(self, turn: Turn) -> Turn:
        """Bring in a turn from an earlier step, for others to answer."""
        self.turns.append(turn)
        return turn

    async def _sample(self, role: str, request: Request, n: int, parent: Turn | None) -> list[Turn]:
        stem = f"{parent.id if parent else self.problem.id}/{role}"
        first = self._asked[stem]
        self._asked[stem] += n
        requests = {
            turn_id: replace(request, seed=derive_seed(self.seed, turn_id))
            for turn_id in (f"{stem}.{index}" for index in range(first, first + n))
        }
        waiting = {turn_id: self.submit(request) for turn_id, request in requests.items()}
        turns = [
            Turn(turn_id, self.problem.id, role, request, await waiting[turn_id], parent)
            for turn_id, request in requests.items()
        ]
        self.turns += turns
        return turns


Play = Callable[[Episode], Awaitable[None]]


def play_all(
    play: Play,
    problems: Sequence[Problem],
    roles: Mapping[str, Role],
    samplers: Mapping[str, Sampler],
    *,
    temperature: float,
    seed: int,
    tools: Mapping[str, Tool] | None = None,
) -> list[Turn]:
    """Play every problem to its end, with a sampler for each policy, and return all turns."""
    sampling = _Queue({policy: sampler.sample for policy, sampler in samplers.items()})
    calling = _Queue(tools or {})
    episodes = [
        Episode(problem, roles, temperature, seed, lambda r: sampling.add(r.policy, r), calling.add)
        for problem in problems
    ]

    used: list[object] = list((tools or {}).values())
    limits = [tool.capacity for tool in used if isinstance(tool, Scarce)]
    places = asyncio.Semaphore(min([len(episodes), *limits]))

    async def play_in_turn(episode: Episode) -> None:
        async with places:
            await play(episode)

    async def play_together() -> None:
        await asyncio.gather(*map(play_in_turn, episodes))

    # Tools go first, so that the episodes which wait for them still join the next sampling batch.
    batcher = _Batcher([calling, sampling])
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(batcher)) as runner:
        # `runner.run` would hold Ctrl-C back until the batch that is being served has ended.
        runner.get_loop().run_until_complete(play_together())
    return [turn for episode in episodes for turn in episode.turns]


class _Queue:
    def __init__(self, workers: Mapping[str, Tool]) -> None:
        self._workers = workers
        self.waiting: dict[str | Tool, list[tuple[Any, asyncio.Future[Any]]]] = {}

    def add(self, worker: str | Tool, argument: Any) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self.waiting.setdefault(worker, []).append((argument, future))
        return future

    def serve(self) -> None:
        batches, self.waiting = self.waiting, {}
        for worker, batch in batches.items():
            work = self._workers[worker] if isinstance(worker, str) else worker
            results = work([argument for argument, _ in batch])
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)


class _Batcher(selectors.DefaultSelector):
    """Serves a queue whenever the event loop would sleep, which is when every episode is waiting.

    No timer decides what joins a batch, so batches, and their rounding, repeat exactly.
    """

    def __init__(self, queues: Sequence[_Queue]) -> None:
        super().__init__()
        self._queues = queues

    def select(self, timeout: float | None = None) -> list[tuple[Any, int]]:
        if timeout is None and (queue := next((q for q in self._queues if q.waiting), None)):
            queue.serve()
            timeout = 0
        return super().select(timeout)
