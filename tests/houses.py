"""The lab's world in this process, and agents that follow a script."""

from cotrain.core.play import FORCE
from cotrain.core.roles import Prompt, Role
from cotrain.core.turns import Completion
from cotrain.environments.calls import ENVIRONMENT, Reply
from cotrain.environments.house import House
from cotrain.tasks.lab.house import HouseTask

TASK = HouseTask()


def variation(source_closed, target_closed=False):
    """The first in which an apple is to be moved, with its two containers."""
    for name, *_ in (house := House(["move"])).variations():
        if [len(s.actions) == 3 for s in house.solve(name)] == [source_closed, target_closed]:
            return name, *name.split("/")[2:]
    raise AssertionError


class Houses:
    """What the pool does, without processes."""

    def __init__(self, capacity=99):
        self.capacity, self.open, self.most = capacity, {}, 0

    def __call__(self, calls):
        return [self._reply(call) for call in calls]

    def _reply(self, call):
        if call.method == "release":
            del self.open[call.session]
            return Reply()
        method = getattr(self.open.setdefault(call.session, House()), call.method)
        self.most = max(self.most, len(self.open))
        return Reply(method() if call.method == "distractions" else method(call.argument))


def roles_of(levels):
    voices = {role: TASK.voice(level) for role, level in levels.items()}
    return {r: Role(Prompt(v.template, v.opening), v.stop, r, 9) for r, v in voices.items()}


def _completion(request, text, stored):
    """One token a character. A context of over 400 overflows."""
    prompt = request.prompt
    ids = [*request.history, *map(ord, prompt.whole + prompt.opening)]
    if len(ids) > 400:
        return Completion(prompt.opening, "overflow", ids, stored=stored)
    said = list(map(ord, text.removeprefix(prompt.opening)))
    return Completion(text, "stop", ids, said, stored=stored)


class Speaker:
    """Says each of its lines once, and then repeats the last."""

    def __init__(self, *lines):
        self.lines = list(lines)

    def sample(self, requests):
        return [_completion(request, self._next(request), False) for request in requests]

    def _next(self, request):
        line = self.lines.pop(0) if self.lines[1:] else self.lines[0]
        closing = "" if line.endswith("...") else request.stop
        return f"{request.prompt.opening}{line}{closing}"


def tools_of(houses=None):
    return {
        ENVIRONMENT: houses or Houses(),
        FORCE: lambda batch: [_completion(request, text, True) for request, text in batch],
    }
