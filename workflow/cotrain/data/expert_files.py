"""The expert files of Multi² and GLIDER: one object of parallel lists, an entry a segment."""

import json
import logging
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from cotrain.core.segments import Move, Segment, View
from cotrain.core.text_files import TextFile
from cotrain.data.json_rows import json_values
from cotrain.data.list_cells import parse_list
from cotrain.data.unpacking import open_unpacked
from cotrain.errors import UserError

logger = logging.getLogger(__name__)

OBS, REWARD, DONE = "obs", "reward", "done"
SCORE = "score"  # the rewards imply it, so it is optional and only its lengths are checked
OBSERVATION_PREFIX = re.compile(r"\A(?:Obs|Observation|Current\sobservation):")
PLANNER_STATE = re.compile(r"Group\saction:(.*?)Current\sobservation:(.*)", re.DOTALL)
FLAGGED_ACTION = re.compile(r"(.*);\s*(true|false)", re.DOTALL | re.IGNORECASE)
LARGEST_UNIT_REWARD = 2  # failing in ScienceWorld takes a score of up to 1 down to -1
ROUNDING = 0.01
LFS_POINTER = "version https://git-lfs"

Entry = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    level: Literal["high", "low"]
    goal: str
    goal_marker: str  # a pattern; the role's instruction comes before it
    output: str

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.goal, OBS, self.output, REWARD, DONE)


LAYOUTS = {
    "high": Layout("high", "task_description", r"Task\sDescription:", "subtask"),
    "low": Layout("low", "subtask", "Subtask:", "action"),
}


def read_expert_file(path: Path, level: Literal["high", "low"]) -> list[Segment]:
    """In the file's order, without prompt wording, and with rewards that sum to at most 1."""
    name, layout = str(path), LAYOUTS[level]
    entries = _entries(_document(path), layout, name)
    # Files made from chat transcripts stop at the last action. In only some entries, it is damage.
    has_final_observations = not all(_ends_on_output(entry, layout) for entry in entries)
    segments, shortened = [], []
    for number, entry in enumerate(entries, 1):
        if level == "high" and _has_spare_subtask(entry):
            entry["subtask"].pop()
            shortened.append(number)
        try:
            _check_lengths(entry, layout, has_final_observations)
            segments.append(_segment(entry, layout))
        except UserError as error:
            raise UserError(f"{name}, entry {number}: {error}") from None
    if not has_final_observations:
        logger.warning("%s: '%s' is taken to lack the final observation of every entry", name, OBS)
    if shortened:
        logger.warning(
            "%s: the last subtask has no reward or outcome and is left out in %d of %d entries: %s",
            name,
            len(shortened),
            len(entries),
            ", ".join(map(str, shortened[:10])) + (", ..." if shortened[10:] else ""),
        )
    return _on_unit_scale(segments, name)


def _document(path: Path) -> dict[str, Any]:
    with open_unpacked(path, str(path)) as stream:
        text = TextFile(stream, str(path)).read()
    if text.startswith(LFS_POINTER):
        raise UserError(f"{path}: this is only a Git LFS pointer; fetch the data with git lfs pull")
    values = [value for _, value in json_values(text, str(path))]
    if not values:
        raise UserError(f"{path}: the file is empty")
    if len(values) > 1 or not isinstance(values[0], dict):
        found = f"{len(values)} JSON values" if len(values) > 1 else _shown(values[0])
        raise UserError(f"{path}: expected one object of parallel lists, but found {found}")
    return values[0]


def _entries(document: dict[str, Any], layout: Layout, name: str) -> list[Entry]:
    _check_keys(document, layout, name)
    columns = {key: document[key] for key in (*layout.keys, SCORE) if key in document}
    for key, column in columns.items():
        if not isinstance(column, list):
            raise UserError(f"{name}: '{key}' must be a list of entries, not {_shown(column)}")
    if len({len(column) for column in columns.values()}) > 1:
        raise UserError(f"{name}: every key needs as many entries, but {_lengths(columns)}")
    if not columns[OBS]:
        raise UserError(f"{name}: there are no entries")
    for key, column in columns.items():
        for number, cell in enumerate(column, 1):
            if key != layout.goal and not isinstance(cell, list):
                raise UserError(
                    f"{name}, entry {number}: '{key}' must be a list of steps, not {_shown(cell)}"
                )
    if unread := [key for key in document if key not in columns]:
        logger.warning("%s: these keys are not read: %s", name, _quoted(unread))
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _check_keys(document: dict[str, Any], layout: Layout, name: str) -> None:
    missing = [key for key in layout.keys if key not in document]
    if not missing:
        return
    hint = f"it has {_quoted(list(document)[:10]) or 'no keys'}"
    for other in LAYOUTS.values():
        if other != layout and other.goal in document and other.output in document:
            hint = f"it looks like a {other.level}-level file ({other.level}_data/expert.json)"
    raise UserError(f"{name}: this {layout.level}-level file lacks {_quoted(missing)}; {hint}")


def _ends_on_output(entry: Entry, layout: Layout) -> bool:
    return len(entry[OBS]) == len(entry[layout.output]) == len(entry[DONE]) and (
        entry[DONE][-1:] == [True]
    )


def _has_spare_subtask(entry: Entry) -> bool:
    """The published ScienceWorld file names one subtask too many in a few episodes."""
    steps = len(entry[REWARD])
    others_agree = all(len(entry[key]) == steps for key in (DONE, SCORE) if key in entry)
    return others_agree and len(entry["subtask"]) == len(entry[OBS]) == steps + 1


def _check_lengths(entry: Entry, layout: Layout, has_final_observation: bool) -> None:
    lists = {key: cell for key, cell in entry.items() if key != layout.goal}
    steps = len(lists[layout.output])
    expected = dict.fromkeys(lists, steps) | {OBS: steps + has_final_observation}
    if any(len(lists[key]) != length for key, length in expected.items()):
        raise UserError(
            f"the lists differ in length: {_lengths(lists)}; "
            f"each needs one item a step, and '{OBS}' one more"
        )
    if not steps:
        raise UserError(f"there are no steps in '{layout.output}'")


def _segment(entry: Entry, layout: Layout) -> Segment:
    prompt = _text(entry[layout.goal], f"'{layout.goal}'")
    goal = re.split(layout.goal_marker, prompt, maxsplit=1)[-1].strip()
    if not goal:
        raise UserError(f"'{layout.goal}' names no goal: {_shown(prompt)}")
    views = [_view(value, step, layout) for step, value in enumerate(entry[OBS], 1)]
    moves = tuple(_move(entry, index, views[index], layout) for index in range(len(entry[DONE])))
    return Segment(layout.level, goal, moves, None if entry[DONE][-1] else views[-1], "file")


def _view(value: Any, step: int, layout: Layout) -> View:
    place = f"'{OBS}' at step {step}"
    text = _text(value, place)
    if layout.level == "high" and (state := PLANNER_STATE.fullmatch(text)):
        return View(state[2].strip(), _actions(state[1].strip().removesuffix("."), place))
    return View(OBSERVATION_PREFIX.sub("", text).strip())


def _actions(text: str, place: str) -> tuple[str, ...]:
    if not text.startswith("["):
        return (text,) if text else ()
    items = parse_list(text)
    if items is None or not all(isinstance(item, str) for item in items):
        raise UserError(f"{place} must list actions as ['one', 'two'], not {text[:60]!r}")
    return tuple(items)


def _move(entry: Entry, index: int, view: View, layout: Layout) -> Move:
    output, reward, done = (entry[key][index] for key in (layout.output, REWARD, DONE))
    place = f"at step {index + 1}"
    is_number = isinstance(reward, int | float) and not isinstance(reward, bool)
    if not (is_number and abs(reward) <= sys.float_info.max):
        raise UserError(f"'{REWARD}' {place} must be a finite number, not {_shown(reward)}")
    if done not in (True, False):
        raise UserError(f"'{DONE}' {place} must be true or false, not {_shown(done)}")
    text, hands_back = _text(output, f"'{layout.output}' {place}"), False
    if layout.level == "low":
        hands_back = bool(done)
        if flagged := FLAGGED_ACTION.fullmatch(text):
            text, hands_back = flagged[1].strip(), flagged[2].lower() == "true"
    if not text:
        raise UserError(f"'{layout.output}' {place} is empty: {_shown(output)}")
    return Move(view, text, float(reward), hands_back)


def _on_unit_scale(segments: list[Segment], name: str) -> list[Segment]:
    rewards = [[move.reward for move in segment.moves] for segment in segments]
    largest = max(abs(reward) for entry in rewards for reward in entry)
    best_total = max(map(sum, rewards))
    scale = 100.0 if largest > LARGEST_UNIT_REWARD else 1.0
    reason = f"one has the size {largest:g}, which suggests a scale of 0 to 100"
    if best_total > scale * (1 + ROUNDING):
        scale, reason = best_total, "that is the highest total of an entry"
    if scale == 1:
        return segments
    logger.warning("%s: rewards are divided by %g, as %s", name, scale, reason)
    return [
        replace(segment, moves=tuple(replace(m, reward=m.reward / scale) for m in segment.moves))
        for segment in segments
    ]


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str):
        raise UserError(f"{place} must be text, not {_shown(value)}")
    return value.strip()


def _lengths(lists: dict[str, list[Any]]) -> str:
    return ", ".join(f"'{key}' has {len(items)}" for key, items in lists.items())


def _quoted(keys: list[str]) -> str:
    return ", ".join(repr(key[:40]) for key in keys)


def _shown(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= 60 else f"{text[:60]}..."
