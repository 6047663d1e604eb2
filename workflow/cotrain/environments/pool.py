"""A bounded pool of environments. A call that crashes or hangs is retried, and then stops the job.

No episode is ever given up, since its score would blame the model for the environment's failure.
"""

import heapq
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from cotrain.environments.calls import Call, Reply
from cotrain.environments.processes import Answer, Worker, WorkerError, exchange, stop
from cotrain.environments.protocol import Variation
from cotrain.environments.worker import Request

log = logging.getLogger(__name__)

ATTEMPTS = 3  # at one call, each after the first in a new process

_OPENING = ("reset", "solve")
_CONTINUING = ("step", "distractions")


@dataclass
class _Slot:
    """The place of one instance, and what it takes to bring a new one to the same state."""

    worker: Worker
    index: int
    built: bool = False
    history: list[Request] = field(default_factory=list)  # the episode's reset and steps
    last_value: Any = None  # of the history
    needs_replay: bool = False


@dataclass
class _Task:
    slot: _Slot
    method: str
    argument: str = ""
    restarts: int = 0
    reply: Reply | None = None

    @property
    def replays(self) -> bool:
        return self.slot.needs_replay and self.method in _CONTINUING

    def requests(self) -> list[Request]:
        slot = self.slot
        build = [] if slot.built else [(slot.index, "build", "")]
        replay = slot.history if self.replays else []
        return [*build, *replay, (slot.index, self.method, self.argument)]


class EnvironmentPool:
    """The tool from Calls to Replies. Any exception ends its workers and its sessions."""

    def __init__(
        self,
        target: str,
        options: Mapping[str, Any],
        *,
        workers: int,
        episodes_per_worker: int,
        timeout: float,
    ) -> None:
        assert workers > 0 and episodes_per_worker > 0 and timeout > 0
        self.capacity = workers * episodes_per_worker
        self._target = target
        self._workers = [Worker(target, options, timeout) for _ in range(workers)]
        self._episodes_per_worker = episodes_per_worker
        self._variations: list[Variation] | None = None
        self._clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._clear()
        stop(self._workers, gently=True)

    def __call__(self, calls: Sequence[Call]) -> list[Reply]:
        with self._ending_on_error():
            assert len({call.session for call in calls}) == len(calls), "one call for each session"
            for call in calls:  # first, since a new session may need the place
                if call.method == "release":
                    self._release(call.session)
            tasks = {call.session: self._task(call) for call in calls if call.method != "release"}
            replies = dict(zip(tasks, self._complete(list(tasks.values())), strict=True))
        return [replies.get(call.session) or Reply() for call in calls]

    def variations(self) -> list[Variation]:
        if self._variations is None:
            worker = max(self._workers, key=lambda worker: len(self._free[worker]))
            slot = self._slots[worker][min(self._free[worker], default=0)]
            with self._ending_on_error():
                (reply,) = self._complete([_Task(slot, "variations")])
            slot.needs_replay = True  # in a full pool, listing may have disturbed an episode
            self._variations = reply.value
        return list(self._variations)

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._clear()
            stop(self._workers, gently=False)  # or a late reply would answer the next call
            raise

    def _clear(self) -> None:
        indexes = range(self._episodes_per_worker)
        self._slots = {worker: [_Slot(worker, i) for i in indexes] for worker in self._workers}
        self._free = {worker: list(indexes) for worker in self._workers}  # heaps
        self._sessions: dict[str, _Slot] = {}

    def _release(self, session: str) -> None:
        if slot := self._sessions.pop(session, None):
            heapq.heappush(self._free[slot.worker], slot.index)

    def _task(self, call: Call) -> _Task:
        if call.session not in self._sessions:
            assert call.method in _OPENING, f"{call.session} has no episode"
            assert len(self._sessions) < self.capacity, "more sessions than the pool's capacity"
            worker = max(self._workers, key=lambda worker: len(self._free[worker]))
            # The lowest index is the likeliest to have an instance already.
            self._sessions[call.session] = self._slots[worker][heapq.heappop(self._free[worker])]
        slot = self._sessions[call.session]
        if call.method in _OPENING:
            slot.history = []
        else:
            assert slot.history, f"{call.session} has no episode"
        return _Task(slot, call.method, call.argument)

    def _complete(self, tasks: Sequence[_Task]) -> list[Reply]:
        """Serve in rounds, which take each worker through its share or to its next failure."""
        while unanswered := [task for task in tasks if task.reply is None]:
            shares = defaultdict(list)
            for task in unanswered:
                shares[task.slot.worker].append(task)
            batches = {
                worker: [request for task in share for request in task.requests()]
                for worker, share in shares.items()
            }
            for worker, answer in exchange(batches).items():
                self._settle(shares[worker], answer)
        return [task.reply for task in tasks if task.reply is not None]

    def _settle(self, share: Sequence[_Task], answer: Answer) -> None:
        end = 0
        for task in share:
            requests = task.requests()
            end += len(requests)
            if end > len(answer.values):
                assert answer.failure is not None
                self._fail(task, requests[len(answer.values) - end], answer.failure)
                return
            task.slot.built = True
            if task.replays and (replayed := answer.values[end - 2]) != task.slot.last_value:
                raise WorkerError(
                    f"environment {self._target} cannot be restored after a restart, because it is "
                    f"not deterministic: in {_episode(task.slot)}, {task.slot.last_value} "
                    f"replayed as {replayed}",
                    passing=True,
                )
            self._succeed(task, answer.values[end - 1])

    def _succeed(self, task: _Task, value: Any) -> None:
        slot = task.slot
        slot.needs_replay = False
        if task.method in ("reset", "step"):
            slot.history.append((slot.index, task.method, task.argument))
            slot.last_value = value
        task.reply = Reply(value, task.restarts)

    def _fail(self, task: _Task, request: Request, cause: str) -> None:
        _, method, argument = request
        call = f"{method}({argument!r})" if argument else f"{method}()"
        if method in _CONTINUING:
            call += f" of {_episode(task.slot)}"
        place = "to start" if method == "build" else f"in {call}"
        task.restarts += 1
        if task.restarts == ATTEMPTS:
            raise WorkerError(
                f"environment {self._target} failed {ATTEMPTS} times {place}: {cause}", passing=True
            )
        log.warning("environment %s failed %s and is restarted: %s", self._target, place, cause)
        for slot in self._slots[task.slot.worker]:
            slot.built, slot.needs_replay = False, True


def _episode(slot: _Slot) -> str:
    _, _, variation = slot.history[0]
    return f"the variation {variation!r}"
