"""Read the expert files of Multi² and GLIDER: one object of parallel lists, an entry a segment.

The instructions, the prefixes of observations and the flags of actions are taken off, since the
study's own prompts take their place. A file with a reward beyond 2 is divided by 100, and one whose
entries add up to more than 1 by the highest total. Lists of unequal length are refused, except for
a planner's entry with one subtask too many, and a file without final observations.
"""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from cotrain.config.validation import validate
from cotrain.core.segments import Move, Segment, View
from cotrain.data.cells import parse_list
from cotrain.data.json_rows import json_values
from cotrain.data.table import Table
from cotrain.data.unpacking import open_unpacked
from cotrain.errors import UserError
from cotrain.text.files import TextFile

logger = logging.getLogger(__name__)

OBSERVATION_PREFIX = re.compile(r"\A(?:Obs|Observation|Current\sobservation):")
PLANNER_STATE = re.compile(r"Group\saction:(.*?)Current\sobservation:(.*)", re.DOTALL)
FLAGGED_ACTION = re.compile(r"(.*?)\s*;\s*(true|false)", re.DOTALL | re.IGNORECASE)
LARGEST_UNIT_REWARD = 2  # failing in ScienceWorld takes a score of up to 1 down to -1
ROUNDING = 0.01

Level = Literal["high", "low"]


class LowEntry(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, str_strip_whitespace=True)
    goal_marker: ClassVar[str] = "Subtask:"  # the role's instruction comes before it

    goal: str = Field(alias="subtask")
    obs: list[str]
    outputs: list[str] = Field(alias="action", min_length=1)
    reward: list[float]
    score: list[Any] | None = None  # the rewards imply it, so only its length is checked
    done: list[bool | Literal[0, 1]]


class HighEntry(LowEntry):
    goal_marker = r"Task\sDescription:"

    goal: str = Field(alias="task_description")
    outputs: list[str] = Field(alias="subtask", min_length=1)


def read_expert_file(path: Path, level: Level, encoding: str | None = None) -> list[Segment]:
    """Return the segments in order, without prompt wording, and with rewards of at most 1."""
    model = HighEntry if level == "high" else LowEntry
    keys = {field.alias or name: field.is_required() for name, field in model.model_fields.items()}
    table = _table(path, keys, level, encoding)
    entries = [entry for _, entry in table.read(lambda row: validate(model, row))]
    # Files made from chat transcripts stop at the last action. In only some entries, it is damage.
    final = not all(len(e.obs) == len(e.outputs) == len(e.done) and e.done[-1] for e in entries)
    segments = []
    for index, entry in enumerate(entries):
        # The published ScienceWorld file names one subtask too many in a few episodes.
        if level == "high" and len(entry.outputs) == len(entry.obs) == len(entry.reward) + 1 > 1:
            logger.warning(
                "%s: its last subtask has no outcome, and is left out", table.place(index)
            )
            entry.outputs.pop()
        with table.blaming(index):
            segments.append(_segment(entry, level, final))
    if not final:
        logger.warning("%s: 'obs' is taken to lack the final observation of every entry", path)
    return _on_unit_scale(segments, path)


def _table(path: Path, keys: dict[str, bool], level: Level, encoding: str | None) -> Table:
    """Return one row an entry. `keys` says for each key whether it is required."""
    with open_unpacked(path, str(path)) as stream:
        text = TextFile(stream, str(path), encoding).read()
    if text.startswith("version https://git-lfs"):
        raise UserError(f"{path}: this is only a Git LFS pointer; fetch the data with git lfs pull")
    document, *others = [value for _, value in json_values(text, str(path))] or [None]
    if others or not isinstance(document, dict):
        raise UserError(f"{path}: expected one object of parallel lists")
    if missing := [key for key in keys if keys[key] and key not in document]:
        raise UserError(f"{path}: a {level}-level file needs {missing}; it has {[*document][:10]}")
    if unread := [key for key in document if key not in keys]:
        logger.warning("%s: these keys are not read: %s", path, unread[:10])
    lists = {key: document[key] for key in keys if key in document}
    sizes = {key: len(cells) if isinstance(cells, list) else 0 for key, cells in lists.items()}
    if not 0 < min(sizes.values()) == max(sizes.values()):
        raise UserError(f"{path}: every key needs a list of as many entries, but they have {sizes}")
    rows = [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
    return Table(str(path), list(lists), rows, unit="entry")


def _segment(entry: LowEntry, level: Level, has_final_observation: bool) -> Segment:
    lists = entry.model_dump(by_alias=True, exclude={"goal"}, exclude_none=True)
    sizes, steps = {key: len(items) for key, items in lists.items()}, len(entry.outputs)
    if sizes != dict.fromkeys(sizes, steps) | {"obs": steps + has_final_observation}:
        raise UserError(
            f"each list needs one item a step, and 'obs' one more, but they have {sizes}"
        )
    if not (goal := re.split(entry.goal_marker, entry.goal, maxsplit=1)[-1].strip()):
        raise UserError(f"{entry.goal!r:.60} names no goal")
    views, moves = [_view(text, level) for text in entry.obs], list[Move]()
    for view, text, reward, done in zip(
        views, entry.outputs, entry.reward, entry.done, strict=False
    ):
        if level == "low" and (flagged := FLAGGED_ACTION.fullmatch(text)):
            text, done = flagged[1], flagged[2].lower() == "true"
        if not text:
            raise UserError(f"the output of step {len(moves) + 1} is empty")
        moves.append(Move(view, text, reward, level == "low" and bool(done)))
    return Segment(level, goal, tuple(moves), None if entry.done[-1] else views[-1], "file")


def _view(text: str, level: Level) -> View:
    if level == "low" or not (state := PLANNER_STATE.fullmatch(text)):
        return View(OBSERVATION_PREFIX.sub("", text).strip())
    listed = state[1].strip().removesuffix(".")
    actions = parse_list(listed) if listed.startswith("[") else [listed] * bool(listed)
    if actions is None or not all(isinstance(action, str) for action in actions):
        raise UserError(f"'obs' must list actions as ['one', 'two'], not {listed!r:.60}")
    return View(state[2].strip(), tuple(actions))


def _on_unit_scale(segments: list[Segment], path: Path) -> list[Segment]:
    rewards = [[move.reward for move in segment.moves] for segment in segments]
    largest = max(abs(reward) for entry in rewards for reward in entry)
    best_total = max(map(sum, rewards))
    scale = 100.0 if largest > LARGEST_UNIT_REWARD else 1.0
    reason = f"one has the size {largest:g}, which suggests a scale of 0 to 100"
    if best_total > scale * (1 + ROUNDING):
        scale, reason = best_total, "that is the highest total of an entry"
    if scale == 1:
        return segments
    logger.warning("%s: rewards are divided by %g, as %s", path, scale, reason)
    return [
        replace(segment, moves=tuple(replace(m, reward=m.reward / scale) for m in segment.moves))
        for segment in segments
    ]
