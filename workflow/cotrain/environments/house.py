"""The lab's text world: fetch a thing, perhaps wash or heat it, and put it somewhere else.

    goal      wash apple from box to chest
    subtasks  take apple from box    wash apple             put apple in chest
    actions   go box, open box,      go sink, wash apple    go chest, put apple
              take apple

Half of the containers are closed, which shows only on arrival.
"""

from collections.abc import Sequence
from itertools import permutations, product

from cotrain.core.seeds import rng
from cotrain.environments.protocol import Outcome, Split, Start, Subtask, Variation
from cotrain.environments.task_types import choose_tasks

THINGS = ["apple", "bowl", "cup", "egg", "fork", "jar", "lemon", "mug", "pan", "pear", "spoon"]
CONTAINERS = ["bag", "basket", "bin", "box", "chest", "crate", "drawer", "locker"]
STATIONS = {"wash": "sink", "heat": "stove"}
TASKS = ["move", "wash", "heat", "wash-heat"]
WORDS = [
    *("move", "from", "to", "in", "go", "open", "take", "put", "wait"),
    *("at", "door", "closed", "done", "nothing"),
    *(*STATIONS, *STATIONS.values(), *THINGS, *CONTAINERS),
]


def check(tasks: Sequence[str] | None = None, unseen_tasks: Sequence[str] = ()) -> None:
    choose_tasks(TASKS, tasks, unseen_tasks)


class House:
    def __init__(self, tasks: Sequence[str] | None = None, unseen_tasks: Sequence[str] = ()):
        self._seen = choose_tasks(TASKS, tasks, unseen_tasks)

    def variations(self) -> list[Variation]:
        """List the variations. No two splits share a thing's way between two containers."""
        found = []
        for thing, (source, target) in product(THINGS, permutations(CONTAINERS, 2)):
            draw = rng("house", thing, source, target).random()
            split: Split = "train" if draw < 0.65 else "validation" if draw < 0.8 else "test"
            found += [
                Variation(f"{task}/{thing}/{source}/{target}", split, seen)
                for task, seen in self._seen.items()
                if seen or split != "train"
            ]
        return found

    def reset(self, variation: str) -> Start:
        task, self._thing, self._source, self._target = variation.split("/")
        self._treatments = [verb for verb in task.split("-") if verb in STATIONS]
        chance = rng("house", variation)
        self._closed = {container for container in CONTAINERS if chance.random() < 0.5}
        self._place = "door"
        self._needed = [
            ("take", self._source),
            *((verb, STATIONS[verb]) for verb in self._treatments),
            ("put", self._target),
        ]
        self._achieved = 0
        goal = f"{task.replace('-', ' ')} {self._thing} from {self._source} to {self._target}"
        return Start(goal, "at door")

    def step(self, action: str) -> Outcome:
        verb, _, noun = action.partition(" ")
        place, valid = self._place, True
        if verb == "go" and noun in (*CONTAINERS, *STATIONS.values()):
            self._place = noun
            observation = self._look()
        elif verb == "open" and noun == place and place in self._closed:
            self._closed.remove(place)
            observation = self._look()
        elif action == "wait":
            observation = self._look()
        elif noun == self._thing and self._is_next(verb):
            self._achieved += 1
            observation = f"{verb} done"
        else:
            observation, valid = "nothing", False
        score = self._achieved / len(self._needed)
        return Outcome(observation, score, score == 1, valid)

    def solve(self, variation: str) -> list[Subtask]:
        self.reset(variation)
        subtasks = []
        for verb, place in self._needed:
            deed = f"{verb} {self._thing}"
            name = {"take": f"{deed} from {place}", "put": f"{deed} in {place}"}.get(verb, deed)
            opening = [f"open {place}"] * (place in self._closed)
            subtasks.append(Subtask(name, (f"go {place}", *opening, deed)))
        return subtasks

    def distractions(self) -> list[str]:
        return ["wait", *(f"go {place}" for place in STATIONS.values() if place != self._place)]

    def close(self) -> None:
        """Do nothing, since it holds nothing."""

    def _is_next(self, verb: str) -> bool:
        reachable = self._place not in self._closed
        return reachable and self._needed[self._achieved :][:1] == [(verb, self._place)]

    def _look(self) -> str:
        if self._place not in CONTAINERS:
            return f"at {self._place}"
        return f"{self._place} {'closed' if self._place in self._closed else 'open'}"
