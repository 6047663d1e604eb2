"""Job processes that start at once, as forks of one that has imported their libraries."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

import torch

from cotrain.pipeline.plan import STAGES, Job, Plan
from cotrain.pipeline.resources import rule_of
from cotrain.runtime import runner

# What the stages import only when they come to need it.
LATE_IMPORTS = (
    "peft",
    "transformers.models.llama.modeling_llama",
    "cotrain.retrieval.building",
    "cotrain.retrieval.dense",
)
PATIENCE_SECONDS = 600


def import_libraries() -> None:
    stages = [f"cotrain.stages.{rule_of(rule)}" for rules in STAGES.values() for rule in rules]
    for module in (*stages, *LATE_IMPORTS):
        import_module(module)
    gc.freeze()  # or each fork's first collection would copy all of their pages


class Fork:
    """A process with a group of its own, which a kill ends whole."""

    def __init__(self, work: Callable[[], None], file_limit: int | None = None) -> None:
        # A fork has only the thread that made it, so no other may hold a lock or be waited for.
        assert threading.active_count() == torch.get_num_threads() == 1
        assert not torch.cuda.is_initialized()
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        forking = multiprocessing.get_context("fork")
        self._process = forking.Process(target=self._run, args=(work, file_limit))
        self._process.start()
        self._started = time.monotonic()
        assert self._process.pid
        self._group = self._process.pid
        os.setpgid(self._group, self._group)

    def _run(self, work: Callable[[], None], file_limit: int | None) -> None:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(self._output.fileno(), stream.fileno())
        if file_limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
        work()

    def end(self, after: float = PATIENCE_SECONDS) -> int | None:
        """Send SIGKILL if it lasts so many seconds. Returns its exit status."""
        self._process.join(after)
        self.seconds = time.monotonic() - self._started
        with suppress(ProcessLookupError):
            os.killpg(self._group, signal.SIGKILL)
        self._process.join()
        with self._output as output:
            output.seek(0)
            self.output = output.read()
        return self._process.exitcode

    def finish(self) -> "Fork":
        if status := self.end():
            raise RuntimeError(f"a job ended with the status {status}:\n{self.output}")
        return self


def start_job(plan: Plan, job: Job, file_limit: int | None = None) -> Fork:
    """As its rule's script does."""
    arguments = [str(plan.freeze()), job.key, "--gpus", "0"]

    def main() -> None:
        sys.argv[1:] = arguments
        runner.main(rule_of(job.rule))

    return Fork(main, file_limit)
