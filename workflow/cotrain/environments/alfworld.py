"""ALFWorld: six types of household task, each in one room."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path

from cotrain.environments.alfworld_engine import Engine
from cotrain.environments.alfworld_games import Game, check_games, read_games
from cotrain.environments.alfworld_search import Searcher
from cotrain.environments.protocol import Outcome, Start, Subtask, Variation, split_at_milestones
from cotrain.environments.task_types import choose_tasks
from cotrain.errors import UserError, missing_extra

TASK_TYPES = (
    "pick_and_place_simple",
    "look_at_obj_in_light",
    "pick_clean_then_place_in_recep",
    "pick_heat_then_place_in_recep",
    "pick_cool_then_place_in_recep",
    "pick_two_obj_and_place",
)
_VALIDATION_EVERY = 7  # of the tasks in valid_train, when it has to serve for training too
_BANNER = re.compile(r"-=.*=-")


def check(
    games: str,
    tasks: Sequence[str] | None = None,
    unseen_tasks: Sequence[str] = (),
    expert_searches: bool = True,
) -> None:
    if not all(map(find_spec, ("alfworld", "textworld", "fast_downward"))):
        raise missing_extra("ALFWorld", "alfworld")
    choose_tasks(TASK_TYPES, tasks, unseen_tasks)
    check_games(_source(games))


def _source(games: str) -> Path:
    if not games:
        raise UserError("environment.games: name a folder or an archive of ALFWorld's games")
    return Path(games).expanduser().resolve()


class AlfWorld:
    def __init__(
        self,
        games: str,
        tasks: Sequence[str] | None = None,
        unseen_tasks: Sequence[str] = (),
        expert_searches: bool = True,
    ) -> None:
        check(games, tasks, unseen_tasks)
        self._expert_searches = expert_searches
        self._is_seen = choose_tasks(TASK_TYPES, tasks, unseen_tasks)
        self._games = read_games(_source(games))
        present = {game.task_type for game in self._games.values()}
        named = [*(tasks or ()), *unseen_tasks]
        if absent := [task for task in named if task not in present]:
            raise UserError(f"environment.games: {games} has no solvable game of {absent[0]}")
        if not present.intersection(self._is_seen):
            raise UserError(f"environment.games: {games} has no solvable games")
        self._engine = Engine()

    def variations(self) -> list[Variation]:
        validation = _validation_games(self._games.values())
        found = []
        for name, game in self._games.items():
            seen = self._is_seen.get(game.task_type)
            if seen is None:
                continue
            if game.folder in ("valid_seen", "valid_unseen"):
                found.append(Variation(name, "test", seen and game.folder == "valid_seen"))
            elif name in validation:
                found.append(Variation(name, "validation", seen))
            elif seen:
                found.append(Variation(name, "train"))
        return found

    def reset(self, variation: str) -> Start:
        intro = self._engine.start(self._game(variation).content())
        room, _, goal = intro.partition("Your task is to:")
        return Start(goal.strip(), _BANNER.sub("", room).strip())

    def step(self, action: str) -> Outcome:
        feedback, won = self._engine.step(action)
        return Outcome(feedback.strip(), float(won), won, "Nothing happens" not in feedback)

    def solve(self, variation: str) -> list[Subtask]:
        """Return a path that searches, or else the planner's, which knows where everything is."""
        self._engine.start(self._game(variation).content(), to_plan=True)
        plan = self._engine.plan()
        if self._expert_searches:
            return Searcher(self._engine).follow(plan)
        for length, action in enumerate(plan, 1):
            if self.step(action).done:
                return subtasks_of(plan[:length])
        return []

    def distractions(self) -> list[str]:
        may_win: tuple[str, ...] = ("put ", "move ", "use ")
        if self._engine.lamp_was_used():  # then standing by it with the right object wins
            may_win += ("go to ", "take ")
        return [command for command in self._engine.commands() if not command.startswith(may_win)]

    def close(self) -> None:
        self._engine.close()

    def _game(self, variation: str) -> Game:
        if variation not in self._games:
            raise UserError(f"environment.games: there is no solvable game '{variation}'")
        return self._games[variation]


def _validation_games(games: Collection[Game]) -> set[str]:
    spare = [game for game in games if game.folder == "valid_train"]
    if any(game.folder == "train" for game in games):
        return {game.name for game in spare}
    # By type, so that each has its share, and by task, since its trials are nearly equal.
    by_type = defaultdict(set)
    for game in spare:
        by_type[game.task_type].add(game.task)
    held = {task for tasks in by_type.values() for task in sorted(tasks)[1::_VALIDATION_EVERY]}
    return {game.name for game in spare if game.task in held}


def subtasks_of(actions: Sequence[str]) -> list[Subtask]:
    """Name subtasks by where to go, without the number of an object not yet seen."""
    place = None

    def name_of(action: str) -> str | None:
        nonlocal place
        match action.split():
            case ["go", "to", *words]:
                place = " ".join(words)
            case ["take", thing, _, "from", *words]:
                return f"take {thing} from {' '.join(words)}"
            case ["use", lamp, _] if place:
                return f"use {lamp} at {place}"
            case ["put" | "move" | "heat" | "cool" | "clean" | "use" | "take", *_]:
                return action
        return None

    return split_at_milestones(actions, name_of)
