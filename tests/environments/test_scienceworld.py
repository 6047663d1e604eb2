import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from importlib.util import find_spec
from ipaddress import ip_address

import psutil
import pytest

from cotrain.environments.protocol import Subtask
from cotrain.environments.scienceworld import ScienceWorld, check
from cotrain.environments.scienceworld_paths import subtasks_of, with_looks, with_short_names
from cotrain.errors import UserError

needs_extra = pytest.mark.skipif(
    not os.environ.get("COTRAIN_TEST_ENVIRONMENTS")
    and not (find_spec("scienceworld") and shutil.which("java")),
    reason="needs Java and the scienceworld extra",
)


@pytest.fixture(scope="module")
def world():
    with closing(ScienceWorld()) as environment:
        yield environment


def path_of(subtasks):
    return [action for subtask in subtasks for action in subtask.actions]


def play(world, variation, actions):
    return [world.reset(variation), *map(world.step, actions)]


@needs_extra
@pytest.mark.parametrize(
    "variation", ["find-plant/3", "find-animal/100", "lifespan-longest-lived/41", "melt/10"]
)
def test_the_expert_reaches_the_full_score_with_its_last_action(world, variation):
    start, *before, last = play(world, variation, path_of(world.solve(variation)))
    assert start.goal.startswith("Your task is") and "you see" in start.observation
    assert (last.score, last.done) == (1, True)
    assert all(outcome.valid and not outcome.done for outcome in before)


@needs_extra
def test_a_wrong_focus_ends_the_episode_at_zero(world):
    world.reset("find-plant/3")
    outcome = world.step("focus on air")
    assert (outcome.score, outcome.done, outcome.valid) == (0, True, True)


@needs_extra
@pytest.mark.parametrize("action", ["fly to the moon", "", "7", "naïve\n(*"])
def test_an_unknown_action_is_invalid(world, action):
    world.reset("find-plant/3")
    outcome = world.step(action)
    assert not outcome.valid and not outcome.done


@needs_extra
def test_an_ambiguous_request_takes_a_number_or_a_new_action(world):
    world.reset("find-plant/3")
    assert world.step("open door").observation.startswith("Ambiguous request")
    assert world.distractions() == []
    assert world.step("inventory").observation.startswith("In your inventory")
    world.step("open door")
    assert not world.step("99").valid
    world.step("open door")
    assert world.step("0").observation == "The door is now open."


@needs_extra
def test_distractions_are_valid_and_harmless(world):
    world.reset("find-plant/3")
    world.step("open door to greenhouse")
    actions = world.distractions()
    assert actions == sorted(actions) and "go to greenhouse" in actions
    for action in actions:
        *_, outcome = play(world, "find-plant/3", ["open door to greenhouse", action])
        assert outcome.valid and not outcome.done and "Ambiguous" not in outcome.observation


@needs_extra
@pytest.mark.slow
def test_interleaved_episodes_equal_solo_ones(world):
    """Bees fly at random, plants make new objects, and simplifications are global in Java."""
    with closing(ScienceWorld(simplifications="easy")) as other:
        growing = path_of(other.solve("grow-fruit/42"))[:40]
        solo = play(other, "grow-fruit/42", growing)
        walking = path_of(world.solve("find-plant/3"))
        walked = play(world, "find-plant/3", walking)
        assert other.reset("grow-fruit/42") == solo[0]
        for number, action in enumerate(growing):
            step = number % len(walking)
            if step == 0:
                assert world.reset("find-plant/3") == walked[0]
            assert world.step(walking[step]) == walked[step + 1]
            assert other.step(action) == solo[number + 1]
    assert world.reset("find-plant/3") == walked[0], "closing one must leave the other its JVM"


@needs_extra
def test_another_process_plays_alike_and_leaves_nothing_behind(world, tmp_path):
    script = """
import psutil
from cotrain.environments.scienceworld import ScienceWorld
world = ScienceWorld()
subtasks = world.solve("find-plant/3")
start = world.reset("find-plant/3")
print([subtasks, start, *(world.step(a) for s in subtasks for a in s.actions)])
assert psutil.Process().children()
world.close()
world.close()
assert not psutil.Process().children()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, "")
    subtasks = world.solve("find-plant/3")
    assert done.stdout == f"{[subtasks, *play(world, 'find-plant/3', path_of(subtasks))]}\n"
    assert not list(tmp_path.iterdir())


@needs_extra
def test_the_jvm_listens_on_loopback_and_dies_with_its_parent():
    script = "from cotrain.environments.scienceworld import *; ScienceWorld(); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", script], **pipes) as parent:
        parent.stdout.readline()
        (jvm,) = psutil.Process(parent.pid).children()
        (host,) = (c.laddr.ip for c in jvm.net_connections() if c.status == psutil.CONN_LISTEN)
        parent.kill()
    assert ip_address(host.removeprefix("::ffff:")).is_loopback
    with suppress(psutil.TimeoutExpired):
        jvm.wait(20)
    assert not jvm.is_running() or jvm.status() == psutil.STATUS_ZOMBIE


@needs_extra
def test_unseen_tasks_are_only_evaluated(world):
    assert len({variation.name for variation in world.variations()}) == 7207
    with closing(ScienceWorld(["find-plant"], ["find-animal"])) as chosen:
        counts = Counter((v.name.split("/")[0], v.split, v.seen) for v in chosen.variations())
    assert counts == {
        ("find-plant", "train", True): 150,
        ("find-plant", "validation", True): 75,
        ("find-plant", "test", True): 75,
        ("find-animal", "validation", False): 75,
        ("find-animal", "test", False): 75,
    }


@needs_extra
@pytest.mark.parametrize("variation", ["find-plant/300", "find-plant", "cook/1"])
def test_an_unknown_variation_is_refused(world, variation):
    with pytest.raises(UserError, match=variation):
        world.reset(variation)


@needs_extra
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": ["find-plants"]}, "environment.tasks: .* did you mean 'find-plant'"),
        ({"unseen_tasks": ["boyl"]}, "environment.unseen_tasks: .* did you mean 'boil'"),
        ({"tasks": ["boil"], "unseen_tasks": ["boil"]}, "'boil' is in environment.tasks too"),
        ({"tasks": []}, "no task is left"),
        ({"simplifications": "openDoor"}, "did you mean 'openDoors'"),
        ({"simplifications": "easy,openDoors"}, "cannot be combined"),
        ({"simplifications": "noElectricalAction"}, "rules out power-component"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        ScienceWorld(**options)


@needs_extra
def test_missing_java_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(UserError, match="needs Java"):
        check()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "scienceworld", None)
    with pytest.raises(UserError, match=r"pip install .*\[scienceworld\]'"):
        check()


def test_subtasks_show_the_planner_what_it_has_to_name():
    gold = ["open door to outside", "go to outside", "focus on baby baby wolf", "pick up wolf", "1"]
    gold += ["go to kitchen", "move baby baby wolf in inventory to red box", "wait1"]
    assert subtasks_of(with_short_names(with_looks(gold))) == [
        Subtask("explore outside", ("open door to outside", "go to outside", "look around")),
        Subtask("focus on baby wolf", ("focus on baby wolf",)),
        Subtask("pick up wolf", ("pick up wolf", "1")),
        Subtask("go to kitchen", ("go to kitchen",)),
        Subtask("move wolf to red box", ("move wolf to red box",)),
        Subtask("wait1", ("wait1",)),
    ]
