"""Free the space of stored results that no study uses any more."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import typer
from rich.filesize import decimal

from cotrain.console.text import columns
from cotrain.errors import DamagedError, UserError
from cotrain.pipeline.history import all_plans, read_plan, started_plans, study_folders
from cotrain.pipeline.keys import Ref, find
from cotrain.pipeline.specs import SPECS
from cotrain.store.atomic import remove
from cotrain.store.entry import Entry
from cotrain.store.lock import exclusive, is_held


@dataclass(frozen=True)
class Unused:
    folder: Path
    reason: str
    lock: Path | None = None


def clean(results_dir: Path, confirmed: bool) -> None:
    if not (results_dir / "store").is_dir():
        raise UserError(f"{results_dir} is no results folder, since it has no `store`")
    unused = list(find_unused(results_dir))
    if not unused:
        print("Nothing is superseded.")
        return
    sizes = _sizes([item.folder for item in unused])
    rows = [[decimal(sizes[item.folder]), str(item.folder), item.reason] for item in unused]
    print(*columns(rows), sep="\n")
    total = decimal(sum(sizes.values()))
    if not (confirmed or (sys.stdin.isatty() and typer.confirm(f"Delete these {total}?"))):
        print(f"Nothing was deleted. With --yes, these {total} are.")
        return
    # A run may have started while the question stood.
    for item in set(unused) & set(find_unused(results_dir)):
        if item.lock:
            with exclusive(item.lock):
                remove(item.folder)
        else:
            remove(item.folder)
    print(f"Deleted {total}.")


def find_unused(results_dir: Path) -> Iterator[Unused]:
    store = results_dir / "store"
    entries = [
        Entry(store, r, folder.name) for r in SPECS for folder in sorted(store.glob(f"{r}/*"))
    ]
    running = {entry.key for entry in entries if is_held(entry.lock)}
    used, labels = set(running), dict[str, str]()
    damaged: list[Path] = []
    for folder in study_folders(results_dir):
        used |= _in_use(folder, running, labels, damaged)
    if damaged:  # nothing says which results are theirs
        used |= {entry.key for entry in entries} - labels.keys()
    for folder in sorted(store.glob("superseded/*/*")):
        successor = Entry(store, folder.parent.name, folder.name.partition("-")[0])
        if folder.name not in used and (successor.key not in used or successor.record()):
            yield Unused(folder, "replaced by a recomputed result")
    for entry in entries:
        if entry.key not in used:
            reason = labels.get(entry.key, "of no study in this folder")
            for folder in dict.fromkeys([entry.folder, entry.attempt.folder]):
                yield Unused(folder, reason, entry.lock)
        elif entry.key not in running and _has_abandoned_rerun(entry):
            yield Unused(entry.attempt.folder, "of a rerun that did not finish", entry.lock)


def _has_abandoned_rerun(entry: Entry) -> bool:
    """Return whether it has a draft from the same inputs as its finished result."""
    record = entry.attempt.is_draft and entry.record()
    return bool(record and entry.attempt.resumes(record.inputs))


def _in_use(
    study_folder: Path, running: set[str], labels: dict[str, str], damaged: list[Path]
) -> set[str]:
    """Return the keys that a study needs, and add to `labels` each that it ever had.

    A result is superseded only once a later run has trained the same arm, seed and round anew.
    Running fewer arms, seeds or rounds therefore gives up nothing.
    """
    used: set[str] = set()
    retrained: set[tuple[str, int, int]] = set()
    started = started_plans(study_folder)
    for frozen in reversed(all_plans(study_folder)):
        try:
            plan = read_plan(frozen)
        except DamagedError:
            if frozen in started[-1:]:
                raise
            damaged.append(frozen)
            continue
        places = {(s.arm, s.seed, s.round): s for s in plan.snapshots}
        keys = _jobs_in([s for place, s in places.items() if place not in retrained])
        if frozen not in started[:-1] or not (running - used).isdisjoint(plan.jobs):
            keys = set(plan.jobs)
        if keys:  # its model may be a folder of another study's
            used |= plan.ancestry(keys).union(*(f.resolve().parts for f in plan.files.values()))
        for place, snapshot in places.items():
            if all(plan.entry(key).record() for key in _jobs_in(snapshot.policies)):
                retrained.add(place)
        for key, job in plan.jobs.items():
            labels.setdefault(key, f"{plan.study}, with earlier settings: {job.label}")
    return used


def _jobs_in(value: object) -> set[str]:
    return {ref.name for ref in find(Ref, value) if ref.kind == "job"}


def _sizes(folders: list[Path]) -> dict[Path, int]:
    return {
        folder: sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
        for folder in folders
    }
