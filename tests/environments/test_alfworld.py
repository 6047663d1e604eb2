import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from cotrain.environments.alfworld import TASK_TYPES, AlfWorld, check
from cotrain.environments.protocol import Subtask, Variation
from cotrain.errors import UserError

needs_extra = pytest.mark.skipif(
    not os.environ.get("COTRAIN_TEST_ENVIRONMENTS") and not find_spec("alfworld"),
    reason="needs the alfworld extra",
)
PLACE, LOOK = "pick_and_place_simple-Mug-None-Desk-1", "look_at_obj_in_light-Mug-None-DeskLamp-1"
PROBLEM = """
(define (problem mug) (:domain alfred)
  (:objects agent1 - agent  Mug_bar_1 - object  Desk_bar_1 Shelf_bar_1 - receptacle
    loc_bar_1 loc_bar_2 loc_bar_3 - location  MugType - otype  DeskType ShelfType - rtype)
  (:init (atLocation agent1 loc_bar_3) (objectType Mug_bar_1 MugType) (pickupable Mug_bar_1)
    (receptacleType Desk_bar_1 DeskType) (receptacleAtLocation Desk_bar_1 loc_bar_1)
    (receptacleType Shelf_bar_1 ShelfType) (receptacleAtLocation Shelf_bar_1 loc_bar_2)
    (canContain DeskType MugType) (canContain ShelfType MugType)
    (inReceptacle Mug_bar_1 Shelf_bar_1) (objectAtLocation Mug_bar_1 loc_bar_2))
  (:goal (inReceptacle Mug_bar_1 Desk_bar_1)))
"""


def write_game(root, name, **changes):
    """In the current grammar, which the package ships."""
    data = Path(find_spec("alfworld").origin).parent / "data"
    game = {
        "pddl_domain": (data / "alfred.pddl").read_text(),
        "grammar": (data / "alfred.twl2").read_text().replace("UNKNOWN GOAL", "put a mug in desk"),
        "pddl_problem": PROBLEM,
        "solvable": True,
    }
    folder = root / "json_2.1.1" / name
    folder.mkdir(parents=True)
    (folder / "game.tw-pddl").write_text(json.dumps(game | changes))


@pytest.fixture(scope="module")
def real_games():
    folder = os.environ.get("COTRAIN_DATA")
    if not folder or not (archive := Path(folder, "alfworld/games.tar.xz")).is_file():
        pytest.skip("needs alfworld/games.tar.xz in the folder that COTRAIN_DATA names")
    return str(archive)


@pytest.fixture(scope="module")
def world(real_games):
    with closing(AlfWorld(real_games)) as environment:
        yield environment


def named(world, part):
    return next(variation.name for variation in world.variations() if part in variation.name)


def path_of(subtasks):
    return [action for subtask in subtasks for action in subtask.actions]


def play(world, variation, actions):
    return [world.reset(variation), *map(world.step, actions)]


@needs_extra
@pytest.mark.parametrize(
    "task",
    [
        "pick_and_place_simple-Candle-None-Toilet-427",
        "look_at_obj_in_light-TissueBox-None-DeskLamp-216",
        "pick_clean_then_place_in_recep-Cloth",
        "pick_heat_then_place_in_recep-Mug-None-CoffeeMachine-2/",
        "pick_cool_then_place_in_recep-Lettuce-None-DiningTable-18",
        "pick_two_obj_and_place-Watch-None-CoffeeTable-209",
        "pick_clean_then_place_in_recep-Pot-None-DiningTable-26",  # two burners share a spot
        "pick_cool_then_place_in_recep-Cup-None-Cabinet-30",  # the cup starts at the target
    ],
)
def test_the_expert_wins_with_its_last_action(world, task):
    variation = named(world, task)
    start, *before, last = play(world, variation, path_of(world.solve(variation)))
    assert start.observation.startswith("You are in the middle of a room")
    assert start.goal and "task" not in start.goal + start.observation
    assert (last.score, last.done) == (1, True)
    assert all(outcome[1:] == (0, False, True) for outcome in before)


@needs_extra
def test_the_expert_names_no_object_before_it_has_seen_it(world):
    variation = named(world, "pick_two_obj_and_place-TissueBox-None-DiningTable-230")
    subtasks = world.solve(variation)
    assert [subtask.name for subtask in subtasks[:4]] == [
        "look for tissuebox at garbagecan 1",  # which can hold one, and is the only one of its kind
        "look for tissuebox at coffeetable 1",
        "look for tissuebox at coffeetable 2",
        "take tissuebox from coffeetable 2",
    ]
    seen = world.reset(variation).observation
    for action in path_of(subtasks):
        assert all(name in seen for name in re.findall(r"\w+ \d+", action))
        seen += world.step(action).observation


@needs_extra
def test_distractions_are_valid_and_never_win(world):
    variation = named(world, "look_at_obj_in_light-TissueBox-None-DeskLamp-216")
    *nearly, winning = path_of(world.solve(variation))
    play(world, variation, nearly[:1])
    assert any(action.startswith("go to") for action in world.distractions())
    play(world, variation, nearly)
    actions = world.distractions()
    assert actions and actions == sorted(actions) and winning not in actions
    assert all(world.step(action)[1:] == (0, False, True) for action in actions)


@needs_extra
def test_interleaved_episodes_equal_solo_ones(world, real_games):
    variations = [named(world, "Candle-None-Toilet-427"), named(world, "CD-None-DeskLamp-323")]
    paths = [path_of(world.solve(variation))[:3] for variation in variations]
    solo = [play(world, *episode) for episode in zip(variations, paths, strict=True)]
    with closing(AlfWorld(real_games)) as other:
        together = [(world.reset(variations[0]), other.reset(variations[1]))]
        together += [(world.step(a), other.step(b)) for a, b in zip(*paths, strict=True)]
    assert together == list(zip(*solo, strict=True))


@needs_extra
def test_another_process_plays_alike_and_leaves_nothing_behind(world, real_games, tmp_path):
    script = """
import sys
from cotrain.environments.alfworld import AlfWorld
assert "textworld" not in sys.modules
worlds = [AlfWorld(sys.argv[1]) for _ in range(3)]
worlds.pop().close()
world = AlfWorld(sys.argv[1])
subtasks = world.solve(sys.argv[2])
print([subtasks, world.reset(sys.argv[2]), *(world.step(a) for s in subtasks for a in s.actions)])
for world in [world, *worlds]:
    world.close()
"""
    variation = named(world, "Watch-None-CoffeeTable-209")
    variables = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path), "PYTHONHASHSEED": "7"}
    done = subprocess.run(
        [sys.executable, "-c", script, real_games, variation],
        env=os.environ | variables,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    subtasks = world.solve(variation)
    assert done.stdout == f"{[subtasks, *play(world, variation, path_of(subtasks))]}\n"
    assert not list(tmp_path.iterdir())


@needs_extra
def test_valid_train_is_divided_when_there_is_no_train(world):
    variations = world.variations()
    assert Counter((v.name.split("/")[0], v.split, v.seen) for v in variations) == {
        ("valid_train", "train", True): 169,
        ("valid_train", "validation", True): 31,
        ("valid_seen", "test", True): 140,
        ("valid_unseen", "test", False): 134,
    }
    train, validation = (
        {v.name.split("/")[1] for v in variations if v.split == split}
        for split in ("train", "validation")
    )
    assert not train & validation
    assert {task.split("-")[0] for task in validation} == set(TASK_TYPES)


@needs_extra
@pytest.mark.parametrize("packing", [None, "zip", "gztar", "xztar"])
def test_folders_give_splits_and_unseen_tasks_are_only_evaluated(tmp_path, packing):
    for folder in ("train", "valid_train", "valid_seen", "valid_unseen"):
        for task in (PLACE, LOOK):
            write_game(tmp_path / "games", f"{folder}/{task}/a")
    write_game(tmp_path / "games", f"train/{PLACE}/b", solvable=False)
    games = str(tmp_path / "games")
    games = shutil.make_archive(games, packing, games) if packing else games
    with closing(AlfWorld(games, unseen_tasks=["look_at_obj_in_light"])) as world:
        assert world.variations() == [
            Variation(f"train/{PLACE}/a", "train", True),
            Variation(f"valid_seen/{LOOK}/a", "test", False),
            Variation(f"valid_seen/{PLACE}/a", "test", True),
            Variation(f"valid_train/{LOOK}/a", "validation", False),
            Variation(f"valid_train/{PLACE}/a", "validation", True),
            Variation(f"valid_unseen/{LOOK}/a", "test", False),
            Variation(f"valid_unseen/{PLACE}/a", "test", False),
        ]


@needs_extra
def test_the_current_grammar_is_played(tmp_path):
    write_game(tmp_path, name := f"train/{PLACE}/a")
    with closing(AlfWorld(str(tmp_path), expert_searches=False)) as world:
        subtasks = world.solve(name)
        assert subtasks == [
            Subtask("take mug from shelf 1", ("go to shelf 1", "take mug 1 from shelf 1")),
            Subtask("move mug 1 to desk 1", ("go to desk 1", "move mug 1 to desk 1")),
        ]
        start, invalid, *_, last = play(world, name, ["dance", *path_of(subtasks)])
    assert start.goal == "put a mug in desk."
    assert invalid == ("Nothing happens.", 0, False, False)
    assert last[1:] == (1, True, True)


@needs_extra
def test_mixed_grammars_are_refused(tmp_path):
    write_game(tmp_path, f"train/{PLACE}/a")
    write_game(tmp_path, f"train/{PLACE}/b", grammar='template :: "put {o} in/on {r}";')
    with pytest.raises(UserError, match=r"environment\.games: two grammars are mixed"):
        AlfWorld(str(tmp_path))


@needs_extra
def test_missing_games_are_named(tmp_path):
    (tmp_path / "broken.tar.xz").write_text("not an archive")
    messages = {"absent": "does not exist", ".": "has no games", "broken.tar.xz": "not an intact"}
    for name, message in messages.items():
        with pytest.raises(UserError, match=f"environment.games: .*{message}"):
            check(str(tmp_path / name))
    write_game(tmp_path, f"train/{PLACE}/a", solvable=False)
    with pytest.raises(UserError, match="no solvable games"):
        AlfWorld(str(tmp_path))


@needs_extra
def test_unknown_and_absent_tasks_are_named(tmp_path):
    write_game(tmp_path, f"train/{PLACE}/a")
    with pytest.raises(UserError, match="did you mean 'pick_and_place_simple'"):
        check(str(tmp_path), tasks=["pick_and_place"])
    with pytest.raises(UserError, match="no solvable game of look_at_obj_in_light"):
        AlfWorld(str(tmp_path), unseen_tasks=["look_at_obj_in_light"])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "alfworld", None)
    with pytest.raises(UserError, match=r"pip install .*\[alfworld\]'"):
        check("games")
