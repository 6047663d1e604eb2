"""Run one job of a frozen plan: reuse its entry, or compute it, and write its manifest last."""

import argparse
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from cotrain.errors import UserError
from cotrain.pipeline.plan import PUBLISHED, Job, Plan
from cotrain.stages.context import Context
from cotrain.store.atomic import atomic, remove, remove_leftovers, write_json
from cotrain.store.entry import Record
from cotrain.store.lock import exclusive

log = logging.getLogger("cotrain")


def main(rule: str) -> None:
    parser = argparse.ArgumentParser(description=f"Run one {rule} job.")
    parser.add_argument("plan", type=Path, help="a file in <results_dir>/<study>/plans")
    parser.add_argument("key", help="the job's key in that plan")
    parser.add_argument("--minutes", type=float, help="the time limit, to checkpoint well before")
    parser.add_argument("--gpus", type=int, help="0 keeps the job off any GPU that it can see")
    arguments = parser.parse_args()
    if arguments.gpus == 0:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    plan = Plan.thaw(arguments.plan)
    job = plan.jobs.get(arguments.key)
    if job is None or job.rule != rule:
        parser.error(f"the plan has no {rule} job with the key {arguments.key}")
    quieten_libraries()
    with _logging_to(logging.StreamHandler(), f"[{rule} {job.label}] %(message)s"):
        try:
            run_job(plan, job, arguments.minutes)
        except UserError as error:
            if not error.may_pass():
                write_json(plan.entry(job.key).refusal, str(error))
            sys.exit(f"error: {rule} {job.label}: {error}")


def quieten_libraries() -> None:
    """No telemetry, and no progress bars in logs. This must come before their imports."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def run_job(plan: Plan, job: Job, minutes: float | None = None) -> None:
    entry = plan.entry(job.key)
    with exclusive(entry.lock):
        inputs = _input_digests(plan, job)
        record = entry.record()
        if record and record.inputs == inputs and record.id != plan.redo.get(job.key):
            log.info("already in the store")
        else:
            entry.begin(inputs)
            for later in plan.jobs.values():  # so that it fails now, and not after hours of SFT
                if job.key in later.inputs:
                    later.spec().check_inputs(plan.path)
            _compute(job, Context(plan, job.key, minutes))
            record = entry.commit(inputs, job.settings)
        remove(entry.work)
        if job.rule in PUBLISHED:
            _publish(record, entry.folder, plan.folder / PUBLISHED[job.rule])
        record.save(plan.workdir / plan.manifest(job.key))


def _input_digests(plan: Plan, job: Job) -> dict[str, str]:
    digests = {}
    for key in job.inputs:
        record = plan.entry(key).record()
        if record is None:  # perhaps only not yet visible on this node, so worth a retry
            raise FileNotFoundError(f"the input {plan.entry(key).folder} is missing")
        digests[key] = record.digest
    return digests


def _compute(job: Job, context: Context) -> None:
    with _logging_to(logging.FileHandler(context.entry.log), "%(asctime)s %(message)s") as file:
        try:
            # Imported only now, so that a result from the store costs no torch.
            import_module(f"cotrain.stages.{job.rule}").run(job.spec(), context)
        except Exception:
            file.handle(logging.makeLogRecord({"msg": "failed", "exc_info": sys.exc_info()}))
            raise


def _publish(record: Record, source: Path, public: Path) -> None:
    remove_leftovers(public)
    for name in record.files:
        with atomic(public / name) as scratch:
            shutil.copyfile(source / name, scratch)
    log.info("wrote %s", public)


@contextmanager
def _logging_to(handler: logging.Handler, layout: str) -> Iterator[logging.Handler]:
    handler.setFormatter(logging.Formatter(layout))
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield handler
    finally:
        log.removeHandler(handler)
        handler.close()
