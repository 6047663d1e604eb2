"""Make the manifests say what the store really holds, before Snakemake looks at them.

Only manifests are touched here. An entry is replaced by its own job, under its lock.
"""

import filecmp
from collections.abc import Iterable

from cotrain.pipeline.plan import PUBLISHED, Job, Plan
from cotrain.store.entry import Record


def reconcile(plan: Plan, rerun: Iterable[str] = ()) -> list[Job]:
    """Leave a manifest for each job that is up to date, and return the other jobs."""
    records = {key: record for key in plan.jobs if (record := plan.entry(key).record())}
    plan.redo = {key: records[key].id for key in rerun if key in records}
    _redo_pruned_rounds(plan, records)
    pending: dict[str, Job] = {}
    for key, job in plan.jobs.items():
        manifest = plan.workdir / plan.manifest(key)
        if (
            _is_current(plan, job, records)
            and not any(name in pending for name in job.inputs)
            and _is_published(plan, job, records[key])
        ):
            if not manifest.exists():
                records[key].save(manifest)
        else:
            manifest.unlink(missing_ok=True)
            plan.entry(key).refusal.unlink(missing_ok=True)
            pending[key] = job
    return list(pending.values())


def _is_current(plan: Plan, job: Job, records: dict[str, Record]) -> bool:
    """Whether the entry stands, as far as can be told before its missing inputs are recomputed."""
    if job.key not in records or job.key in plan.redo:
        return False
    read = records[job.key].inputs
    return all(records[name].digest == read[name] for name in job.inputs if name in records)


def _redo_pruned_rounds(plan: Plan, records: dict[str, Record]) -> None:
    """To compute a round, go back to the latest one that still has its optimiser state."""
    for job in reversed(plan.jobs.values()):
        previous = job.continues
        if previous is None or previous not in records or _is_current(plan, job, records):
            continue
        if not plan.entry(previous).state.exists():
            plan.redo[previous] = records[previous].id


def _is_published(plan: Plan, job: Job, record: Record) -> bool:
    if job.rule not in PUBLISHED:
        return True
    source, public = plan.entry(job.key).folder, plan.folder / PUBLISHED[job.rule]
    same, _, _ = filecmp.cmpfiles(source, public, record.files, shallow=False)
    return len(same) == len(record.files)
