import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotrain.core.segments import Move, Segment, View
from cotrain.errors import UserError
from cotrain.tasks.agents.expert_files import read_expert_file

PLANNER = "Read the task description, then name the next subtask.\n Task Description:\n"
EXECUTOR = "Work on the subtask below.\nSay whether it is over (true/false).\n Subtask: "

HIGH = {
    "task_description": [PLANNER + "Brew café au lait."],
    "obs": [
        [
            "Group action:[]. Current observation: A hall.\n\tA door.",
            "Group action:['open door', \"go to Ann's room\"] Current observation: A kettle.",
            "Group action: ['heat kettle']. Current observation: It boils.\n",
        ]
    ],
    "subtask": [["Find the kettle", "Heat it"]],
    "reward": [[0.25, 0.75]],
    "score": [[0.33, 1.0]],
    "done": [[False, True]],
}
LOW = {
    "subtask": [EXECUTOR + "Find the kettle"],
    "obs": [["Obs: A hall.", "Obs: It opens.", "Obs: A kettle."]],
    "action": [["open door; False", "go to kitchen; True"]],
    "reward": [[0.0, 1.0]],
    "score": [[0.0, 1.0]],
    "done": [[False, True]],
}
EPISODE = Segment(
    "high",
    "Brew café au lait.",
    (
        Move(View("A hall.\n\tA door."), "Find the kettle", 0.25),
        Move(View("A kettle.", ("open door", "go to Ann's room")), "Heat it", 0.75),
    ),
    source="file",
)
SUBTASK = Segment(
    "low",
    "Find the kettle",
    (Move(View("A hall."), "open door"), Move(View("It opens."), "go to kitchen", 1, True)),
    source="file",
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "expert.json"

    def read(content, level="low", encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        path.write_bytes(text.encode(encoding))
        return read_expert_file(path, level)

    return read


def followed_by(document, **changes):
    """A sound entry, then a copy of it with the changes."""
    return {key: [cells[0], changes.get(key, cells[0])] for key, cells in document.items()}


def without(document, key):
    return {name: cells for name, cells in document.items() if name != key}


def test_both_levels_are_read_without_their_wording(read, caplog):
    assert read(HIGH, "high") == [EPISODE]
    assert read(LOW) == read(without(LOW, "score")) == [SUBTASK]
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(read, encoding):
    assert read(HIGH, "high", encoding) == [EPISODE]


def test_text_without_markers_is_taken_as_it_is_and_done_stands_in_for_flags(read):
    bare = {
        "subtask": ["Find the kettle"],
        "obs": [["A hall.", "It opens.", "A kettle."]],
        "action": [["open door", "go to kitchen"]],
        "done": [[0, 1]],
    }
    assert read(LOW | bare) == [SUBTASK]


def test_a_flag_outranks_done(read):
    [segment] = read(LOW | {"action": [["mix a; b ;TRUE ", "wait;false"]]})
    assert [(m.text, m.hands_back) for m in segment.moves] == [("mix a; b", True), ("wait", False)]


@pytest.mark.parametrize(
    ("state", "view"),
    [
        ("A hall.", View("A hall.")),
        ("Current observation: A hall.", View("A hall.")),
        ('Group action: ["look"]. Current observation: A hall.', View("A hall.", ("look",))),
        ("Group action: look, wait. Current observation: ", View("", ("look, wait",))),
    ],
)
def test_an_episode_that_was_cut_off_keeps_its_last_state(read, state, view):
    cut_off = {"obs": [["a", "b", state]], "done": [[False, False]]}
    assert read(HIGH | cut_off, "high")[0].sequel == view


@pytest.mark.parametrize(
    ("written", "expected", "warning"),
    [
        ([[0, 0.5], [0.7, -1.7]], [[0, 0.5], [0.7, -1.7]], ""),
        ([[0, 1], [0.33, 0.671]], [[0, 1], [0.33, 0.671]], ""),
        ([[0, 1], [25, 75]], [[0, 0.01], [0.25, 0.75]], "divided by 100"),
        ([[0, 0], [0, -100]], [[0, 0], [0, -1]], "divided by 100"),
        ([[0, 1], [1, 1]], [[0, 0.5], [0.5, 0.5]], "divided by 2, as that is the highest total"),
    ],
)
def test_one_scale_is_chosen_for_the_whole_file(read, caplog, written, expected, warning):
    segments = read(followed_by(HIGH) | {"reward": written}, "high")
    assert [[move.reward for move in segment.moves] for segment in segments] == expected
    assert warning in caplog.text if warning else not caplog.text


def test_a_planners_spare_last_subtask_is_left_out_with_a_warning(read, caplog):
    document = followed_by(HIGH, subtask=["Find the kettle", "Heat it", "Pour it"])
    assert read(document, "high") == [EPISODE, EPISODE]
    assert "entry 2: its last subtask has no outcome" in caplog.text
    with pytest.raises(UserError, match=r"entry 2: .*'subtask': 4, 'reward': 2"):
        read(followed_by(HIGH, subtask=list("abcd")), "high")


def test_a_whole_file_may_lack_final_observations(read, caplog):
    assert read(LOW | {"obs": [["A hall.", "It opens."]]}) == [SUBTASK]
    assert "lack the final observation of every entry" in caplog.text


def test_other_keys_are_reported(read, caplog):
    assert read(LOW | {"game": ["one"]}) == [SUBTASK]
    assert "not read: ['game']" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "expected one object"),
        ('{"obs": [', "line 1, column 10: not valid JSON"),
        ('{"obs": [], "obs": []}', "the key 'obs' twice"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("{}\n{}", "expected one object of parallel lists"),
        ([LOW], "expected one object of parallel lists"),
        (HIGH, "a low-level file needs ['action']; it has ['task_description',"),
        (without(LOW, "done"), "needs ['done']; it has ['subtask', 'obs'"),
        ({key: [] for key in LOW}, "needs a list of as many entries"),
        (LOW | {"subtask": "a"}, "needs a list of as many entries, but they have {'subtask': 0"),
        (LOW | {"reward": []}, "'obs': 1, 'action': 1, 'reward': 0"),
        (LOW | {"obs": [["a", "b"]], "done": [[False, False]]}, "'obs': 2, 'action': 2"),
    ],
)
def test_faults_of_the_file(read, content, message):
    with pytest.raises(UserError, match=r"expert\.json") as error:
        read(content)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"obs": ["a", "b"]}, "'obs': 2, 'action': 2"),
        ({"action": ["a", "b", "c"]}, "'action': 3, 'reward': 2"),
        ({"score": [1]}, "'score': 1, 'done': 2"),
        (
            {"obs": ["a"], "action": [], "reward": [], "score": [], "done": []},
            "action: list should have at least 1 item",
        ),
        ({"action": "go"}, "action: should be a valid list (got 'go')"),
        ({"subtask": ["go"]}, "subtask: should be a valid string (got ['go'])"),
        ({"subtask": EXECUTOR}, "names no goal"),
        ({"obs": ["a", None, "c"]}, "obs.1: should be a valid string (got None)"),
        ({"action": ["a", "; True"]}, "the output of step 2 is empty"),
        ({"reward": [0, float("nan")]}, "reward.1: should be a finite number"),
        ({"reward": [0, 10**400]}, "reward.1: should be a valid number"),
        ({"reward": ["0", 1]}, "reward.0: should be a valid number"),
        ({"reward": [False, True]}, "reward.0: should be a valid number"),
        ({"done": ["False", True]}, "done.0: should be a valid boolean"),
    ],
)
def test_faults_of_an_entry(read, changes, message):
    with pytest.raises(UserError, match=r"expert\.json, entry 2: ") as error:
        read(followed_by(LOW, **changes))
    assert message in str(error.value)


def test_a_low_level_file_in_place_of_a_high_level_one(read):
    with pytest.raises(UserError, match=r"a high-level file needs \['task_description'"):
        read(LOW, "high")


def test_markers_with_no_break_spaces(read):
    text = json.dumps(HIGH)
    for marker in ("Task Description", "Group action", "Current observation"):
        text = text.replace(marker, marker.replace(" ", "\xa0"))
    assert read(text, "high") == [EPISODE]


def test_a_damaged_list_of_actions(read):
    states = ["a", "Group action: [‘look’]. Current observation: b", "c"]
    with pytest.raises(UserError, match=r"entry 1: 'obs' must list actions .*‘look’"):
        read(HIGH | {"obs": [states]}, "high")


def test_a_missing_file(tmp_path):
    with pytest.raises(UserError, match=r"absent\.json: cannot read it \(No such file"):
        read_expert_file(tmp_path / "absent.json", "high")


def test_torch_is_not_imported():
    code = "import sys, cotrain.tasks.agents.expert_files; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


PIECES = [*"aé水 \n\t\x07'\"\\[],.;", "; True", "Obs:", "Subtask:", "Task Description:"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join).map(str.strip)
NAMES = TEXTS.filter(bool)


def segments_of(level):
    planner = level == "high"
    views = st.builds(View, TEXTS, st.lists(NAMES, max_size=3 if planner else 0).map(tuple))
    flags = st.just(False) if planner else st.booleans()
    moves = st.builds(Move, views, NAMES, st.sampled_from([-0.5, 0, 0.25]), flags)
    move_lists = st.lists(moves, min_size=1, max_size=4).map(tuple)
    segment = st.builds(
        Segment, st.just(level), NAMES, move_lists, st.none() | views, st.just("file")
    )
    return st.lists(segment, min_size=1, max_size=3)


def as_entry(segment, separator):
    moves = segment.moves
    views = [*(move.view for move in moves), segment.sequel or View("The end.")]
    entry = {
        "reward": [move.reward for move in moves],
        "done": [False] * (len(moves) - 1) + [segment.sequel is None],
    }
    if segment.level == "low":
        return entry | {
            "subtask": EXECUTOR + segment.goal,
            "obs": [f"Obs: {view.observation}" for view in views],
            "action": [f"{move.text}; {move.hands_back}" for move in moves],
        }
    return entry | {
        "task_description": PLANNER + segment.goal,
        "obs": [
            f"Group action:{list(view.actions)}{separator}Current observation: {view.observation}"
            for view in views
        ],
        "subtask": [move.text for move in moves],
    }


@settings(derandomize=True, deadline=None, max_examples=60)
@given(segments_of("high") | segments_of("low"), st.sampled_from([" ", ". "]))
def test_written_segments_are_read_back(read, segments, separator):
    entries = [as_entry(segment, separator) for segment in segments]
    document = {key: [entry[key] for entry in entries] for key in entries[0]}
    assert read(document, segments[0].level) == segments
