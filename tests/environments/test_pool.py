import enum
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from cotrain.environments import processes
from cotrain.environments.calls import Call, Reply
from cotrain.environments.checks import CheckedEnvironment
from cotrain.environments.pool import EnvironmentPool
from cotrain.environments.protocol import Outcome, Start, Subtask, Variation
from cotrain.errors import UserError

UNRULY = Path(__file__).with_name("unruly.py")

adopts_orphans = pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")


@pytest.fixture
def open_pool(tmp_path):
    pools = []

    def open_pool(name="Diary", *, workers=1, episodes=4, timeout=60.0):
        sizes = {"workers": workers, "episodes_per_worker": episodes, "timeout": timeout}
        pools.append(EnvironmentPool(f"{UNRULY}:{name}", {"folder": str(tmp_path)}, **sizes))
        return pools[-1]

    yield open_pool
    for pool in pools:
        pool.close()


@pytest.fixture
def noted(tmp_path):
    """The process ids that environments noted for an event."""

    def noted(event):
        path = tmp_path / event
        return [int(line) for line in path.read_text().split()] if path.exists() else []

    return noted


@pytest.fixture
def own_imports(monkeypatch):
    """Undoes what loading a user's file in this process does to the import path."""
    monkeypatch.setattr(sys, "path", list(sys.path))


def begin(pool, sessions):
    return pool([Call(session, "reset", session) for session in sessions])


def step(pool, **actions):
    return pool([Call(session, "step", action) for session, action in actions.items()])


def seen(replies):
    return [reply.value.observation for reply in replies]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def test_plain_tuples_come_back_typed_and_in_order(open_pool):
    pool = open_pool(workers=2)
    assert pool.capacity == 8
    assert pool.variations() == [Variation("a", "train", True), Variation("b", "test", False)]
    assert [reply.value.goal for reply in begin(pool, "ab")] == ["finish a", "finish b"]
    replies = pool(
        [
            Call("b", "step", "finish"),
            Call("c", "solve", "a"),
            Call("unknown", "release"),
            Call("a", "distractions"),
            Call("d", "reset", "d"),
        ]
    )
    assert replies == [
        Reply(Outcome("b,finish", 1.0, True, True)),
        Reply([Subtask("win", ("look", "finish"))]),
        Reply(),
        Reply(["undo a"]),
        Reply(Start("finish d", "d")),
    ]
    assert replies[1].value[0].name == "win"
    assert seen(step(pool, a="torch")) == ["False"]


def test_an_unused_pool_starts_no_process(open_pool):
    before = set(psutil.Process().children())
    pool = open_pool(workers=3)
    assert pool([]) == [] and pool([Call("a", "release")]) == [Reply()]
    assert set(psutil.Process().children()) <= before


def test_sessions_go_to_the_emptiest_worker_and_reuse_instances(open_pool, noted):
    pool = open_pool(workers=2, episodes=3)
    begin(pool, "abcd")
    a, b, c, d = seen(step(pool, a="pid", b="pid", c="pid", d="pid"))
    assert a == c != b == d
    pool([Call("e", "reset", "e"), Call("f", "reset", "f"), *(Call(s, "release") for s in "bd")])
    assert seen(step(pool, e="pid", f="pid")) == [b, b]
    assert len(noted("built")) == 4
    pool.close()
    assert sorted(noted("closed")) == sorted(noted("built"))


def test_workers_serve_in_parallel(open_pool):
    pool = open_pool(workers=2)
    begin(pool, "ab")
    replies = step(pool, a="meet", b="meet")
    assert seen(replies) == ["a,meet", "b,meet"] and not any(r.restarts for r in replies)


def test_batches_may_exceed_the_channels_buffers(open_pool):
    pool = open_pool(episodes=300)
    sessions = [f"s{index}" for index in range(300)]
    begin(pool, sessions)
    action = "é\n" * 5000
    replies = step(pool, **dict.fromkeys(sessions, action))
    assert seen(replies) == [f"{session},{action}" for session in sessions]


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ([Call("a", "reset"), Call("b", "reset")], "capacity"),
        ([Call("a", "reset"), Call("a", "step")], "one call"),
        ([Call("a", "step")], "no episode"),
    ],
)
def test_misuse_is_caught(open_pool, calls, message):
    with pytest.raises(AssertionError, match=message):
        open_pool(episodes=1)(calls)


def test_listing_variations_leaves_a_full_pool_undisturbed(open_pool):
    pool = open_pool(episodes=1)
    begin(pool, "a")
    pool.variations()
    assert seen(step(pool, a="look")) == ["a,look"]


def test_printing_and_reading_leave_the_channel_alone(open_pool, capfd):
    pool = open_pool()
    begin(pool, "a")
    assert step(pool, a="chatter") == [Reply(Outcome("read ''", 0.0, False))]
    assert "chatter from Python\nchatter from C\n" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("order", "cause"),
    [
        ("crash", "ended by SIGKILL"),
        ("exit", "exited with status 3"),
        ("raise", 'raise RuntimeError("the roof fell in")'),
        ("hang", "no answer within 2 s"),
    ],
)
def test_a_failure_is_retried_and_the_others_are_restored(open_pool, noted, caplog, order, cause):
    pool = open_pool(timeout=2 if order == "hang" else 60)
    begin(pool, "abcd")
    step(pool, a="1", b="1", c="1", d="1")
    replies = step(pool, a="2", b=f"{order} once", c="2")
    assert seen(replies) == ["a,1,2", f"b,1,{order} once", "c,1,2"]
    assert [reply.restarts for reply in replies] == [0, 1, 0]
    assert cause in caplog.text and not is_running(noted(order)[0])
    later = pool([Call("a", "step", "3"), Call("d", "distractions")])
    assert later == [Reply(Outcome("a,1,2,3", 0.0, False)), Reply(["undo d", "undo 1"])]


def test_the_time_out_is_for_each_call_and_not_for_building(open_pool):
    assert begin(open_pool("SlowToBuild", timeout=1), "a") == [Reply(Start("finish a", "a"))]
    pool = open_pool(episodes=25, timeout=2)
    replies = pool([Call(str(index), "reset", "sleep 0.1") for index in range(25)])
    assert replies == [Reply(Start("finish sleep 0.1", "sleep 0.1"))] * 25


def test_a_worker_killed_between_batches_is_replaced(open_pool, noted):
    pool = open_pool()
    begin(pool, "a")
    os.kill(noted("built")[0], signal.SIGKILL)
    assert step(pool, a="look") == [Reply(Outcome("a,look", 0.0, False), restarts=1)]


@pytest.mark.parametrize(("order", "cause"), [("crash", "SIGKILL"), ("raise", "the roof fell in")])
def test_a_call_that_keeps_failing_stops_the_job(open_pool, noted, order, cause):
    pool = open_pool()
    begin(pool, "abc")
    message = rf"(?s)failed 3 times in step\('{order}'\) of the variation 'b': .*{cause}"
    with pytest.raises(UserError, match=message) as failure:
        step(pool, a="1", b=order, c="1")
    workers = set(noted("built"))
    assert failure.value.may_pass() and len(workers) == 3 and not any(map(is_running, workers))


def test_an_episode_that_replays_differently_stops_the_job(open_pool):
    pool = open_pool()
    begin(pool, "ab")
    step(pool, a="pid")
    step(pool, b="crash once")
    with pytest.raises(UserError, match="not deterministic: in the variation 'a'"):
        step(pool, a="look")


@pytest.mark.parametrize(
    ("name", "message"),
    [("NeverStarts", "times to start.*no JVM answered"), ("NeverLists", "variations.*no list")],
)
def test_an_environment_that_cannot_begin_stops_the_job(open_pool, name, message):
    with pytest.raises(UserError, match=f"(?s){message}"):
        open_pool(name).variations()


@pytest.mark.parametrize(
    ("order", "message", "may_pass"),
    [("refuse", "Java is missing", False), ("outage", "the download stalled", True)],
)
def test_a_user_error_passes_through_at_once(open_pool, noted, order, message, may_pass):
    with pytest.raises(UserError) as caught:
        open_pool()([Call("a", "reset", order)])
    assert (str(caught.value), caught.value.may_pass()) == (message, may_pass)
    (worker,) = noted("built")
    assert not is_running(worker)


def test_a_module_target_is_found_on_our_path_and_checked(monkeypatch):
    monkeypatch.syspath_prepend(UNRULY.parent)
    sizes = {"workers": 1, "episodes_per_worker": 1, "timeout": 60}
    with EnvironmentPool("unruly:Canned", {"value": ["goal", "room"]}, **sizes) as pool:
        assert begin(pool, "a") == [Reply(Start("goal", "room"))]
        assert pool([Call("a", "distractions")]) == [Reply([])]
        with pytest.raises(UserError, match=r"unruly:Canned: step\('look'\) returned a wrong"):
            step(pool, a="look")


@adopts_orphans
@pytest.mark.parametrize("name", ["Diary", "NeverCloses"])
def test_closing_ends_all_descendants(open_pool, noted, monkeypatch, name):
    monkeypatch.setattr(processes, "CLOSE_SECONDS", 0.5)
    with open_pool(name) as pool:
        pool([Call("a", "reset", "spawn")])
        tree = [*noted("built"), *noted("children")]
        assert list(map(is_running, tree)) == [True] * 3
    assert not any(map(is_running, tree))


@adopts_orphans
def test_a_crash_ends_all_descendants(open_pool, noted):
    pool = open_pool()
    pool([Call("a", "reset", "spawn once")])
    step(pool, a="crash once")
    assert list(map(is_running, noted("children"))) == [False] * 2


@adopts_orphans
def test_an_error_right_after_the_start_ends_all_descendants(open_pool, noted):
    with pytest.raises(UserError, match="Java is missing"):
        open_pool()([Call("a", "reset", "spawn"), Call("b", "reset", "refuse")])
    assert list(map(is_running, noted("children"))) == [False] * 2


OWNER = """
import sys
from cotrain.environments.calls import Call
from cotrain.environments.pool import EnvironmentPool

target, folder = sys.argv[1:]
pool = EnvironmentPool(target, {"folder": folder}, workers=2, episodes_per_worker=1, timeout=600)
pool([Call("busy", "reset", "spawn"), Call("idle", "reset", "spawn")])
pool([Call("busy", "step", "hang")])
"""


@adopts_orphans
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL), (os.kill, signal.SIGTERM)],
)
def test_nothing_outlives_a_killed_owner_even_when_hung(tmp_path, noted, send, number):
    command = [sys.executable, "-c", OWNER, f"{UNRULY}:Diary", str(tmp_path)]
    with subprocess.Popen(command, start_new_session=True) as owner:
        try:
            assert eventually(lambda: noted("hanging"))
            tree = {child.pid for child in psutil.Process(owner.pid).children(recursive=True)}
        finally:
            send(owner.pid, number)
    assert len(noted("children")) == 4 and tree > {*noted("built"), *noted("children")}
    assert eventually(lambda: not any(map(is_running, tree)))


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("unruly", {}, "write package.module:Class"),
        ("/nowhere/world.py:World", {}, "there is no file /nowhere/world.py"),
        ("no_such_package.world:World", {}, "cannot be imported.*no_such_package"),
        (f"{UNRULY}:Dairy", {}, "no class Dairy; did you mean 'Diary'"),
        (f"{UNRULY}:Incomplete", {}, "no method variations, step, solve"),
        (f"{UNRULY}:Canned", {"colour": 1}, "cannot be built.*unexpected keyword.*colour"),
    ],
)
def test_a_bad_target_is_explained(own_imports, target, options, message):
    with pytest.raises(UserError, match=message) as caught:
        CheckedEnvironment(target, options)
    assert target in str(caught.value) and not caught.value.may_pass()


def test_a_file_imports_its_neighbours_and_its_errors_name_the_line(own_imports, tmp_path):
    (tmp_path / "cellar_rooms.py").write_text("ROOMS = 0\n")
    (tmp_path / "cellar.py").write_text("from cellar_rooms import ROOMS\n1 / ROOMS\n")
    with pytest.raises(UserError, match=r"ZeroDivisionError.*cellar\.py, line 2"):
        CheckedEnvironment(f"{tmp_path}/cellar.py:Cellar", {})


@pytest.mark.parametrize(
    ("method", "value", "message"),
    [
        ("reset", "room", r"start must be a tuple \(goal, observation\), not 'room'"),
        ("reset", ("goal", None), "observation must be a string, not None"),
        ("step", ("room", 0.5), r"tuple \(observation, score, done, \[valid\]\)"),
        ("step", ("room", 100, True), "from 0 to 1, not 100"),
        ("step", ("room", -0.1, True), "from 0 to 1, not -0.1"),
        ("step", ("room", float("nan"), True), "from 0 to 1, not nan"),
        ("step", ("room", "1", True), "from 0 to 1, not '1'"),
        ("step", ("room", False, 0.0), "done must be True or False, not 0.0"),
        ("step", ("room", 0, False, {}), "valid must be True or False"),
        ("solve", [("win", [])], "actions of 'win' must be at least one"),
        ("solve", [("win", "look")], "actions of 'win' must be a list"),
        ("solve", [("win", [1])], "an action must be a string"),
        ("solve", [(" ", ["look"])], "name must be some text"),
        ("variations", [], "at least one"),
        ("variations", [(1, "train")], "name must be a string"),
        ("variations", [("a", "dev")], "split of 'a' must be train, validation or test"),
        ("variations", [("a", "train"), ("a", "test")], r"distinct, not \['a', 'a'\]"),
    ],
)
def test_a_malformed_value_is_explained(own_imports, method, value, message):
    environment = CheckedEnvironment(f"{UNRULY}:Canned", {"value": value})
    with pytest.raises(UserError, match=rf"unruly\.py:Canned: {method}\(.*{message}"):
        environment.call(method)


def test_foreign_types_become_plain_ones(own_imports):
    room = enum.Enum("Room", {"HALL": "hall"}, type=str).HALL
    value = (room, np.float32(0.5), np.True_, 0)
    outcome = CheckedEnvironment(f"{UNRULY}:Canned", {"value": value}).call("step", "look")
    assert outcome == Outcome("hall", 0.5, True, False)
    assert list(map(type, outcome)) == [str, float, bool, bool]
