"""Turns ScienceWorld's gold paths into demonstrations that a planner and an executor can follow."""

import re
from collections.abc import Sequence

from cotrain.environments.protocol import Subtask, split_at_milestones

LOOK = "look around"
_ARRIVAL = re.compile(r"(?:go|teleport) to (.+)")
_MILESTONE = re.compile(
    r"(pick up|put down|drop|move|pour|dunk|mix|activate|deactivate|use|connect|read|focus on) "
)
_DELIVERY = re.compile(r"move (.+?)(?: containing .+)? in inventory to (.+)")
_EGG = re.compile(r"focus on egg (.+)")
_DOUBLED_STAGE = re.compile(r"\bbaby (?=baby )|\begg (?=[a-z ]+ egg\b)")


def with_looks(actions: Sequence[str]) -> list[str]:
    """Add looks, which take no time, where the gold agent acts on things never shown to it."""
    path: list[str] = []
    looked = True  # the first observation is a look
    for action in actions:
        if _ARRIVAL.fullmatch(action):
            looked = False
        elif not looked and not action.startswith("open door") and not action.isdigit():
            looked = True
            if action != LOOK and not _DELIVERY.fullmatch(action):  # goals say where things go
                path.append(LOOK)
        path.append(action)
    return path


def with_short_names(actions: Sequence[str]) -> list[str]:
    """Name things as a look shows them, and not "baby baby wolf" or "pot containing soil"."""
    path: list[str] = []
    carried = ""
    for action in actions:
        action = _EGG.sub(r"focus on \1 egg", _DOUBLED_STAGE.sub("", action))
        if action.startswith("pick up "):
            carried = action.removeprefix("pick up ")
        elif delivery := _DELIVERY.fullmatch(action):
            thing, place = delivery.groups()
            action = f"move {carried if carried and carried in thing else thing} to {place}"
        path.append(action)
    return path


def subtasks_of(actions: Sequence[str]) -> list[Subtask]:
    names: list[str | None] = []
    for previous, action in zip(["", *actions], actions, strict=False):
        name = action.lower() if _MILESTONE.match(action) or _ARRIVAL.fullmatch(action) else None
        if action == LOOK and (arrival := _ARRIVAL.fullmatch(previous)):
            # The planner sees only a subtask's last observation, and needs this one.
            names[-1], name = None, f"explore {arrival[1].lower()}"
        elif action.isdigit() and names:  # says which of several actions the last one meant
            names[-1], name = None, names[-1]
        names.append(name)
    in_order = iter(names)
    return split_at_milestones(actions, lambda _: next(in_order))
