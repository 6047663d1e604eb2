"""Make the manifests say what the store really holds, before Snakemake looks at them.

Only manifests are touched here. An entry is replaced by its own job, under its lock.
"""

import filecmp
import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path

from cotrain.pipeline.freshness import Freshness, reads_of
from cotrain.pipeline.plan import PUBLISHED, Job, Plan
from cotrain.store.checkpoints import checkpoints_in, damage_to
from cotrain.store.entry import Record

log = logging.getLogger(__name__)


def reconcile(plan: Plan, rerun: Iterable[str] = (), elsewhere: Path | None = None) -> list[Job]:
    """Leave a manifest for each job that is up to date, and return the other jobs.

    A dry run has its manifests written `elsewhere`, and leaves the results folder as it is.
    """
    manifests = {key: plan.workdir / plan.manifest(key, elsewhere) for key in plan.jobs}
    # One that appears after this comes from another run on the same folder, which still needs it.
    earlier = {key for key, manifest in manifests.items() if manifest.exists()}
    records = _records(plan)
    plan.redo = {key: records[key].id for key in rerun if key in records}
    for key, name in _changed_reads(plan, records).items():
        log.warning("%s has changed, so %s runs again", name, plan.jobs[key].label)
        plan.redo[key] = records[key].id
    _redo_rounds_without_state(plan, records)
    pending = _outdated(plan, records)
    now = time.time()
    for key, manifest in manifests.items():
        if key in pending:
            if key in earlier:
                manifest.unlink(missing_ok=True)
            entry = plan.entry(key)
            if not elsewhere:
                entry.attempt.refusal.unlink(missing_ok=True)
            if key not in records and entry.was_finished() and not entry.record():
                log.warning("%s is damaged, so its job runs again", entry.folder)
            continue
        records[key].save(manifest)
        # All of one age, since Snakemake goes by file times and copying a folder scrambles them.
        os.utime(manifest, (now, now))
    return [job for key, job in plan.jobs.items() if key in pending]


def changed_since(plan: Plan) -> dict[str, str]:
    """Return the `redo` for the entries whose files or server have changed since they were read."""
    records = _records(plan)
    return {key: records[key].id for key in _changed_reads(plan, records)}


def outdated(plan: Plan) -> set[str]:
    """Return the keys of the jobs that have to run, without touching anything."""
    return _outdated(plan, _records(plan))


def is_published(plan: Plan, key: str) -> bool:
    """Return whether the copy in the study's folder is this entry's."""
    entry = plan.entry(key)
    files = record.files if (record := entry.record()) else {}
    same, _, _ = filecmp.cmpfiles(entry.folder, plan.folder / PUBLISHED[entry.rule], files, False)
    return len(same) == len(files) > 0


def _records(plan: Plan) -> dict[str, Record]:
    return {key: record for key in plan.jobs if (record := plan.entry(key).record())}


def _changed_reads(plan: Plan, records: dict[str, Record]) -> dict[str, str]:
    """Name one changed input for each entry that has any."""
    freshness = Freshness(plan)
    return {
        key: name for key, record in records.items() for name in freshness.changed(record.reads)
    }


def _outdated(plan: Plan, records: dict[str, Record]) -> set[str]:
    found: set[str] = set()
    for key, job in plan.jobs.items():
        if (
            not _is_current(plan, job, records)
            or not found.isdisjoint(plan.inputs(key))
            or (job.rule in PUBLISHED and not is_published(plan, key))
            or plan.entry(key).work.exists()  # killed before it had cleared its checkpoints away
        ):
            found.add(key)
    return found


def _is_current(plan: Plan, job: Job, records: dict[str, Record]) -> bool:
    """Return whether the entry stands, as far as shows before its missing inputs are redone."""
    if job.key not in records or plan.redo.get(job.key) == records[job.key].id:
        return False
    read = records[job.key].inputs
    inputs = plan.inputs(job.key)
    return all(records[name].digest == read[name] for name in inputs if name in records)


def _redo_rounds_without_state(plan: Plan, records: dict[str, Record]) -> None:
    """Go back to the latest round that still has the optimiser state which a later one needs."""
    for job in reversed(plan.jobs.values()):
        previous = job.continues
        if previous is None or previous not in records or _is_current(plan, job, records):
            continue
        state = plan.entry(previous).state
        if not _has_checkpoint(plan, job, records) and (damage := damage_to(state, quickly=True)):
            if previous not in plan.redo:
                cause = damage if state.exists() else "a later round needs its optimiser state"
                log.warning("%s runs again: %s", plan.jobs[previous].label, cause)
            plan.redo[previous] = records[previous].id


def _has_checkpoint(plan: Plan, job: Job, records: dict[str, Record]) -> bool:
    """Return whether it has a checkpoint of its own, and so needs no earlier round's state."""
    entry = plan.entry(job.key).attempt
    inputs = {key: records[key].digest for key in plan.inputs(job.key) if key in records}
    whole = (not damage_to(folder, quickly=True) for folder in checkpoints_in(entry.work))
    is_fresh = not Freshness(plan).changed(reads_of(plan, entry))
    return entry.resumes(inputs) and is_fresh and any(whole)
