"""Readable names for store entries: `runs/<arm>/seed-<n>/round-<n>/...`."""

import os
from pathlib import Path

from cotrain.pipeline.history import plans_in_view
from cotrain.pipeline.keys import Ref
from cotrain.pipeline.plan import Plan


def link_runs(plan: Plan) -> None:
    """Link each run's entries before their jobs run, so that a running job's log is found."""
    runs = plan.folder / "runs"
    targets = {link: to for each in plans_in_view(plan) for link, to in _links(each, runs).items()}
    # A link left from other settings would pass off their weights as this arm's.
    for arm in {snapshot.arm for snapshot in plan.snapshots}:
        for parent, folders, files in os.walk(runs / arm):
            for link in (Path(parent, name) for name in folders + files):
                if link.is_symlink() and link.readlink() != targets.get(link):
                    link.unlink()
    for link, target in targets.items():
        if not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def _links(plan: Plan, runs: Path) -> dict[Path, Path]:
    wanted: dict[Path, Ref] = {}
    for snapshot in plan.snapshots:
        folder = runs / snapshot.arm / f"seed-{snapshot.seed}" / f"round-{snapshot.round}"
        if snapshot.training:
            wanted[folder / "training"] = snapshot.training
        for name, weights in snapshot.policies.items():
            wanted[folder / "policies" / name] = weights.adapter or weights.base
        for kind in ("generations", "scores", "critiques"):
            wanted |= {folder / kind / name: ref for name, ref in getattr(snapshot, kind).items()}
    return {
        link: _target(plan, link, ref)
        for link, ref in wanted.items()
        if ref.kind in ("job", "file")
    }


def _target(plan: Plan, link: Path, ref: Ref) -> Path:
    if ref.kind == "file":
        return plan.files[ref.name]
    return Path(os.path.relpath(plan.path(ref), link.parent))  # survives moving the folder
