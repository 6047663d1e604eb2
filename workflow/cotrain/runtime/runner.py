"""Run a frozen plan's job or batch: reuse each entry or compute it, and write its manifest."""

import argparse
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from cotrain.core.user_code import forget_user_code
from cotrain.errors import DiskFullError, UserError, one_message
from cotrain.pipeline.freshness import Freshness, reads_of
from cotrain.pipeline.plan import PUBLISHED, Job, Plan
from cotrain.pipeline.preflight import check_prepared
from cotrain.pipeline.resources import MODEL_RULES, needs_ranks, rule_of
from cotrain.process_group import ALONE
from cotrain.progress import FOLLOWED_VARIABLE, WARNING, WHEREABOUTS
from cotrain.redaction import redact
from cotrain.runtime.context import Context
from cotrain.runtime.gpu_claim import own_gpus
from cotrain.runtime.launcher import is_rank, launch
from cotrain.runtime.publishing import publish
from cotrain.runtime.resident import ResidentModels
from cotrain.store.atomic import remove, write_json
from cotrain.store.entry import FAILED
from cotrain.store.lock import exclusive
from cotrain.store.reads import journal
from cotrain.store.space import naming_full_disk

log = logging.getLogger("cotrain")


def main(rule: str) -> None:
    parser = argparse.ArgumentParser(description=f"Run one {rule} job.")
    parser.add_argument("plan", type=Path, help="as in the commands that --printshellcmds shows")
    parser.add_argument("key", help="the job's key in that plan")
    parser.add_argument("--minutes", type=float, help="the time limit, to checkpoint well before")
    parser.add_argument("--gpus", type=int, help="one rank for each; 0 hides all GPUs from the job")
    arguments = parser.parse_args()
    with one_message():
        plan = Plan.thaw(arguments.plan)
    job = plan.jobs.get(arguments.key)
    if job is None or rule_of(job.rule) != rule:
        parser.error(f"the plan has no {rule} job with the key {arguments.key}")
    if arguments.plan.parent.name != "plans":  # a dry run's, which `status` and `clean` cannot see
        plan.freeze()
    rule, request = job.rule, plan.resources[job.rule]
    nodes = request.nodes or 1
    gpus = arguments.gpus if nodes == 1 else request.gpu  # see `Driver.resources`
    if (request.gpu if gpus is None else gpus) == 0:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if (
        plan.compute.sharding == "none"
    ):  # or accelerate would take seconds to import it, for nothing
        sys.modules.setdefault("deepspeed", cast(Any, None))
    quieten_libraries()
    logging.raiseExceptions = False  # or on a full disk, each line would print a traceback
    jobs = plan.batch(job.key)
    with ExitStack() as stack:
        with _reporting(plan, jobs[0]):
            world = ALONE
            if is_rank():
                from cotrain.engines.ranks import joined

                world = stack.enter_context(joined())
            else:
                stack.enter_context(own_gpus(gpus or 0))
                if needs_ranks(rule, nodes, gpus or 0, plan.compute):
                    sys.exit(launch(nodes, gpus or 1))
        models = stack.enter_context(ResidentModels(plan, world, jobs))
        for job in jobs:
            with _reporting(plan, job):
                _run_as_rank(plan, job, arguments.minutes, models)


@contextmanager
def _reporting(plan: Plan, job: Job) -> Iterator[None]:
    """Log under the job's name, and end the process with one message at a fault of the user's."""
    with _logging_to(logging.StreamHandler(), f"[{job.rule} {job.label}]") as stream:
        if FOLLOWED_VARIABLE in os.environ:
            stream.addFilter(_needs_printing)
        try:
            yield
        except UserError as error:
            if not error.may_pass():
                with suppress(DiskFullError):
                    write_json(plan.entry(job.key).attempt.refusal, str(error))
            sys.exit(f"error: {job.rule} {job.label}: {error}")
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


def _needs_printing(record: logging.LogRecord) -> bool:
    """Return whether it is a warning that no log file gets, and so the console will not see."""
    has_file = any(isinstance(handler, logging.FileHandler) for handler in log.handlers)
    return record.levelno >= logging.WARNING and not has_file


def quieten_libraries() -> None:
    """Switch off telemetry and progress bars. This must come before the libraries' imports."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def _run_as_rank(plan: Plan, job: Job, minutes: float | None, models: ResidentModels) -> None:
    if models.world.leads:
        run_job(plan, job, minutes, models)
    elif models.world.broadcast(None):  # the leader says whether there is anything to compute
        log.setLevel(logging.ERROR)
        _run_stage(job, Context(plan, job.key, minutes, models))


def run_job(
    plan: Plan, job: Job, minutes: float | None = None, models: ResidentModels | None = None
) -> None:
    """Run a job on the leading rank. `models` are those of its batch, and know the ranks."""
    if models is None:
        with ResidentModels(plan, ALONE, [job]) as own:
            return run_job(plan, job, minutes, own)
    entry, world = plan.entry(job.key), models.world
    with naming_full_disk(entry.folder), exclusive(entry.lock):
        entry.adopt_draft()  # of a job that was killed at its very end
        inputs = _input_digests(plan, job)
        record = entry.record()
        if record and record.inputs == inputs and record.id != plan.redo.get(job.key):
            log.info("already in the store")
            world.broadcast(False)
        else:
            if job.rule in MODEL_RULES:
                models.verify_inputs()
            changed = Freshness(plan).changed(reads_of(plan, entry.attempt))
            attempt = entry.begin(inputs, afresh=bool(changed))
            readers = [later for later in plan.jobs.values() if job.key in later.inputs]
            for later in readers:  # so that it fails now, and not after hours of SFT
                later.spec().check_inputs(plan.path)
            world.broadcast(True)
            _compute(job, Context(plan, job.key, minutes, models))
            record = attempt.commit(inputs, job.settings, reads_of(plan, attempt))
            entry.adopt_draft()
            if job.rule == "prepare_data":
                check_prepared(plan, readers)
        remove(entry.work)
        if job.rule in PUBLISHED:
            publish(entry, record, plan.folder / PUBLISHED[job.rule])
        record.save(plan.workdir / plan.manifest(job.key))


def _input_digests(plan: Plan, job: Job) -> dict[str, str]:
    digests = {}
    for key in plan.inputs(job.key):
        record = plan.entry(key).record()
        if record is None:  # perhaps only not yet visible on this node, so worth a retry
            raise FileNotFoundError(f"the input {plan.entry(key).folder} is missing")
        digests[key] = record.digest
    return digests


def _compute(job: Job, context: Context) -> None:
    with _logging_to(logging.FileHandler(context.entry.log)) as file:
        try:
            _run_stage(job, context)
        except Exception as error:
            text = f"{FAILED}\n{redact(traceback.format_exc())}"
            file.handle(logging.makeLogRecord({"msg": text, "levelno": logging.INFO}))
            if FOLLOWED_VARIABLE in os.environ and not isinstance(error, UserError):
                sys.exit(1)  # the console quotes the log
            raise


def _run_stage(job: Job, context: Context) -> None:
    # Imported only now, so that a result from the store costs no torch.
    if job.rule in MODEL_RULES:
        from cotrain.engines.devices import check_gpu, choose_cpu_precision, on_gpu, whereabouts

        check_gpu()
        choose_cpu_precision(context.compute.cpu_bf16)
        context.gpus = context.world.size if on_gpu() else 0
        log.info("%s %s", WHEREABOUTS, "; ".join(context.world.gather(whereabouts())))
    forget_user_code()  # or what it reads as it is imported would not reach the journal
    with journal(context.entry.journal):
        import_module(f"cotrain.stages.{rule_of(job.rule)}").run(job.spec(), context)
    if context.gpus:
        from cotrain.engines.devices import peak_memory

        log.info("peak GPU memory: %s", peak_memory())


class _Line(logging.Formatter):
    """Open each line with a job's label or else the time, and mark warnings."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self._label = label

    def formatMessage(self, record: logging.LogRecord) -> str:
        mark = WARNING * (record.levelno >= logging.WARNING)
        return f"{self._label or self.formatTime(record)} {mark}{record.message}"


@contextmanager
def _logging_to(handler: logging.Handler, label: str = "") -> Iterator[logging.Handler]:
    handler.setFormatter(_Line(label))
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield handler
    finally:
        log.removeHandler(handler)
        with suppress(OSError):  # a log that does not fit must not hide how the job ended
            handler.close()
