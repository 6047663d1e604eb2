"""Expand each arm's grid into ordinary arms. Equal keys then make them share their stages."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

from cotrain.config.load import apply_changes
from cotrain.config.study import Arm
from cotrain.config.validation import validate
from cotrain.errors import UserError

LONGEST_NAME = 200  # of a folder


@dataclass(frozen=True)
class Point:
    """One arm of a grid. An arm without a sweep is a grid of one."""

    name: str
    parent: str
    arm: Arm
    levels: dict[str, str] = field(default_factory=dict)  # by axis


def count_points(arms: dict[str, Arm]) -> int:
    return sum(prod(map(len, arm.sweep.values())) for arm in arms.values())


def expand(arms: dict[str, Arm]) -> list[Point]:
    points = [point for name, arm in arms.items() for point in _grid(name, arm)]
    seen: set[str] = set()
    for point in points:
        if point.name in seen or len(point.name) > LONGEST_NAME:
            fault = "is taken twice" if point.name in seen else "is too long"
            raise UserError(
                f"arms.{point.parent}: the name '{point.name}' {fault}; "
                "remove a repeated value, or name the sweep's levels"
            )
        seen.add(point.name)
    return points


def _grid(parent: str, arm: Arm) -> Iterator[Point]:
    axes = [_levels(f"arms.{parent}.sweep.{axis}", axis, arm.sweep[axis]) for axis in arm.sweep]
    for levels in product(*axes):
        labels = [label for label, _ in levels]
        name = "+".join([parent, *(re.sub(r"[^\w.-]+", "-", text, flags=re.A) for text in labels)])
        settings = arm.model_dump(exclude_unset=True, exclude={"sweep"})
        for _, changes in levels:
            settings = apply_changes(settings, changes)
        if "sweep" in settings:
            raise UserError(f"arms.{parent}.sweep: it cannot change itself")
        own = validate(Arm, settings, f"arms.{name}")
        yield Point(name, parent, own, dict(zip(arm.sweep, labels, strict=True)))


def _levels(at: str, axis: str, values: list[Any] | dict[str, Any]) -> list[tuple[str, Any]]:
    """Return each level's label and changes."""
    if not values:
        raise UserError(f"{at}: give at least one value")
    if isinstance(values, dict):
        return list(values.items())
    if any(isinstance(value, list | dict) for value in values):
        raise UserError(f"{at}: give such values names, as in {{NAME: {{{axis}: VALUE}}}}")
    return [(v if isinstance(v, str) else json.dumps(v, default=str), {axis: v}) for v in values]
