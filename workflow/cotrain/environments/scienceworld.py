"""ScienceWorld: 30 types of school science experiment, in a house of ten rooms."""

import json
import re
from collections.abc import Sequence

from cotrain.environments.protocol import Outcome, Start, Subtask, Variation
from cotrain.environments.scienceworld_paths import LOOK, subtasks_of, with_looks, with_short_names
from cotrain.environments.scienceworld_simulator import Simulator, World, find_java, package_folder
from cotrain.environments.task_types import choose_tasks
from cotrain.errors import UserError, suggest

_SIMPLIFICATIONS = (
    "easy",
    "noElectricalAction",
    "openContainers",
    "openDoors",
    "selfWateringFlowerPots",
    "teleportAction",
)
_NOT_UNDERSTOOD = "No known action matches that input."
_DOOR = re.compile(r"A door to the (.+) \(that is (open|closed)\)")


def check(
    tasks: Sequence[str] | None = None, unseen_tasks: Sequence[str] = (), simplifications: str = ""
) -> None:
    chosen = choose_tasks(_task_names(), tasks, unseen_tasks)
    names = simplifications.split(",") if simplifications else []
    for name in names:
        if name not in _SIMPLIFICATIONS:
            hint = suggest(name, _SIMPLIFICATIONS)
            raise UserError(f"environment.options.simplifications: '{name}' is unknown; {hint}")
    if "easy" in names and len(names) > 1:
        raise UserError(
            "environment.options.simplifications: 'easy' cannot be combined with others"
        )
    electrical = [task for task in chosen if "power-component" in task or "conductivity" in task]
    if electrical and "noElectricalAction" in names:
        raise UserError(
            f"environment.options.simplifications: noElectricalAction rules out {electrical[0]}"
        )
    find_java()


def _task_names() -> list[str]:
    listed = json.loads((package_folder() / "tasks.json").read_text(encoding="utf-8"))
    return [task["task_name"] for task in listed]


class ScienceWorld:
    def __init__(
        self,
        tasks: Sequence[str] | None = None,
        unseen_tasks: Sequence[str] = (),
        simplifications: str = "",
    ) -> None:
        check(tasks, unseen_tasks, simplifications)
        self._is_seen = choose_tasks(_task_names(), tasks, unseen_tasks)
        self._simplifications = simplifications
        self._simulator = Simulator.acquire()
        self._closed = False
        self._world: World

    def variations(self) -> list[Variation]:
        found = []
        for task, seen in self._is_seen.items():
            train, dev, test = self._simulator.variations(task)
            found += [Variation(f"{task}/{n}", "train") for n in train if seen]
            found += [Variation(f"{task}/{n}", "validation", seen) for n in dev]
            found += [Variation(f"{task}/{n}", "test", seen) for n in test]
        return found

    def reset(self, variation: str) -> Start:
        self._world = self._simulator.load(*self._parse(variation), self._simplifications)
        with self._simulator.playing(self._world) as agent:
            goal = agent.getTaskDescription()
        return Start(goal.strip(), self.step(LOOK).observation)

    def step(self, action: str) -> Outcome:
        action = action.strip()
        with self._simulator.playing(self._world) as agent:
            # After "Ambiguous request", the simulator would swallow anything but a number.
            if not action.isdigit() and agent.inputParser().isInAmbiguousState():
                agent.step("")
            reply = agent.step(action)
            observation, score, completed = reply._1().strip(), reply._2(), reply._3()
        # It says nothing to a number that is not among the choices.
        observation = observation or _NOT_UNDERSTOOD
        return Outcome(
            observation,
            score=max(round(100 * score), 0) / 100,
            done=completed or score < 0,
            valid=observation != _NOT_UNDERSTOOD,
        )

    def solve(self, variation: str) -> list[Subtask]:
        gold = self._simulator.gold_path(*self._parse(variation), self._simplifications)
        observant = with_looks(gold)
        paths = (with_short_names(observant), observant, gold)
        for path in dict.fromkeys(map(tuple, paths)):
            if winning := self._until_success(variation, path):
                return subtasks_of(winning)
        return []

    def distractions(self) -> list[str]:
        """Looking and walking. The simulator's own list is slow, and has fatal actions in it."""
        with self._simulator.playing(self._world) as agent:
            if agent.inputParser().isInAmbiguousState():
                return []
            doors = _DOOR.findall(agent.freeActionLook())
        actions = ["inventory", LOOK]
        for room, state in doors:
            verbs = ("close door to", "go to") if state == "open" else ("open door to",)
            actions += [f"{verb} {room}" for verb in verbs]
        return sorted(actions)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._simulator.release()

    def _parse(self, variation: str) -> tuple[str, int]:
        task, _, number = variation.partition("/")
        if task not in self._is_seen or not number.isdecimal():
            raise UserError(f"ScienceWorld has no variation '{variation}' among the chosen tasks")
        return task, int(number)

    def _until_success(self, variation: str, path: Sequence[str]) -> list[str]:
        """Return the path up to the full score, if it reaches that, less its invalid actions."""
        self.reset(variation)
        taken = []
        for length, action in enumerate(path, 1):
            outcome = self.step(action)
            if outcome.valid:
                taken.append(action)
            if outcome.done and outcome.score < 1:
                break
            if outcome.done:  # some invalid actions take time, so dropping them needs a replay
                return taken if len(taken) == length else self._until_success(variation, taken)
        return []
