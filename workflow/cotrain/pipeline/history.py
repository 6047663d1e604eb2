"""The plans that a study has been run with. They tell what it is without its file or overrides."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from cotrain.errors import DamagedError, UserError
from cotrain.pipeline.plan import Plan, Snapshot
from cotrain.store.digests import digest_of
from cotrain.store.formats import read_versioned, write_versioned
from cotrain.store.lock import LEASE_SECONDS, exclusive, is_held

_HISTORY = "history.json"  # the plans' file times would not survive a copy


def only_run(plan: Plan) -> AbstractContextManager[None]:
    """Hold the study for one run, since a second would take over its links and tables."""
    lock = plan.store / "locks" / f"study-{plan.study}.lock"
    if is_held(lock):
        raise UserError(
            f"{plan.folder} is being run already; wait for that run, or give this study another "
            f"name. One that was killed on another machine ends within {LEASE_SECONDS:.0f} seconds"
        )
    return exclusive(lock)


def note_start(frozen: Path) -> None:
    folder = frozen.parents[1]
    earlier = [path.name for path in started_plans(folder) if path != frozen]
    write_versioned(folder / _HISTORY, "history", {"plans": [*earlier, frozen.name]})


def started_plans(study_folder: Path) -> list[Path]:
    """Return the plans of the runs that were started, oldest first."""
    try:
        names = read_versioned(study_folder / _HISTORY, "history")["plans"]
    except (FileNotFoundError, DamagedError):  # `clean` then spares the jobs of every plan
        return []
    return [path for name in names if (path := study_folder / "plans" / name).is_file()]


def all_plans(study_folder: Path) -> list[Path]:
    """Oldest first, and those that were never started before all others."""
    started = started_plans(study_folder)
    others = set(study_folder.glob("plans/[!.]*.json")) - set(started)
    return [*sorted(others, key=lambda path: path.stat().st_mtime), *started]


def study_folders(results_dir: Path) -> list[Path]:
    return sorted({plan.parents[1] for plan in results_dir.glob("*/plans/[!.]*.json")})


def read_plan(frozen: Path) -> Plan:
    """Read a plan as it applies to where its results folder is now.

    An input that is no longer in its place is taken to have moved with that folder.
    """
    plan, results = Plan.thaw(frozen), frozen.absolute().parents[2]
    before = plan.workdir / plan.results_dir
    files = {
        digest: path if path.exists() else _moved(path, before, results)
        for digest, path in plan.files.items()
    }
    here = {"workdir": results, "results_dir": Path(), "redo": {}, "files": files}
    return plan.model_copy(update=here)


def latest_plan(study_folder: Path) -> Plan:
    if not (plans := all_plans(study_folder)):
        raise UserError(f"{study_folder} holds no results; start the study with `cotrain run`")
    return read_plan(plans[-1])


def has_damaged_latest_plan(study_folder: Path) -> bool:
    try:
        for frozen in started_plans(study_folder)[-1:]:
            Plan.thaw(frozen)
    except DamagedError:
        return True
    return False


def plans_in_view(latest: Plan) -> Iterator[Plan]:
    """Yield this plan, and then each earlier one with the snapshots that it alone has.

    A later run may have left out arms, seeds or rounds. These stay in view, unless it trained
    their arm with other settings.
    """
    yield latest
    taken = {_place(snapshot) for snapshot in latest.snapshots}
    recipes = _recipes(latest)
    for frozen in reversed(started_plans(latest.folder)):
        try:
            plan = read_plan(frozen)
        except DamagedError:
            continue
        own = _recipes(plan)
        changed = {
            arm
            for (arm, number), recipe in own.items()
            if recipes.get((arm, number), recipe) != recipe
        }
        kept = [s for s in plan.snapshots if s.arm not in changed and _place(s) not in taken]
        taken |= set(map(_place, kept))
        recipes |= {(s.arm, s.round): own[s.arm, s.round] for s in kept}
        if kept:
            yield plan.model_copy(update={"snapshots": kept})


def _place(snapshot: Snapshot) -> tuple[str, int, int]:
    return snapshot.arm, snapshot.seed, snapshot.round


def _recipes(plan: Plan) -> dict[tuple[str, int], str]:
    """Hash how each arm's weights at each round are made, in a way that all seeds share."""
    jobs: dict[str, str] = {}

    def unseeded(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: unseeded(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(unseeded, value))
        return jobs.get(value, value)

    for key, job in plan.jobs.items():
        jobs[key] = digest_of(unseeded(job.spec().keyed() | {"seed": None}))
    return {
        (s.arm, s.round): digest_of(unseeded(s.model_dump(include={"policies", "training"})))
        for s in plan.snapshots
    }


def _moved(path: Path, before: Path, after: Path) -> Path:
    for old, new in zip([before, *before.parents], [after, *after.parents], strict=False):
        if path.is_relative_to(old) and (found := new / path.relative_to(old)).exists():
            return found
    return path
