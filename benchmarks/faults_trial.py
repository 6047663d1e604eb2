"""One study, run once in peace and once with faults."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from faults_processes import PATIENCE_SECONDS, start_job
from faults_studies import ROOT, plan_of, study_of

from cotrain.pipeline.plan import Job, Plan
from cotrain.pipeline.reconcile import reconcile
from cotrain.store.atomic import PARTIAL
from cotrain.store.digests import file_digest

Fault = Callable[["Trial", Job], None]


class Trial:
    """Each fault leaves its job unfinished or finished, for the next start to deal with."""

    def __init__(self, family: str, folder: Path, chance: random.Random, rules: set[str]) -> None:
        self.family, self._folder, self._chance = family, folder, chance
        self.calm, self.plan = (plan_of(family, folder / name) for name in ("calm", "rough"))
        self.jobs = [job for job in self.plan.jobs.values() if job.rule in rules]
        self.faults: dict[str, list[Fault]] = {job.key: [] for job in self.jobs}
        self.kills: Counter[str] = Counter()  # by rule
        self.events: Counter[str] = Counter()
        self._seconds: dict[str, float] = {}

    def run(self) -> list[str]:
        """Returns the jobs whose results differ."""
        reconcile(self.calm)
        self._seconds = {job.key: start_job(self.calm, job).finish().seconds for job in self.jobs}
        while job := self._restart():
            if self.faults[job.key]:
                self.faults[job.key].pop()(self, job)
            else:
                start_job(self.plan, job).finish()
        assert not any(self.faults.values())
        return self._differing(self.plan, self.jobs)

    def _restart(self) -> Job | None:
        """What starting Snakemake again does. Returns the first job to run."""
        self.plan = plan_of(self.family, self._folder / "rough")
        return next((job for job in reconcile(self.plan) if job.key in self.faults), None)

    def kill(self, job: Job) -> None:
        self._interrupt(job, lambda: True)
        work = self.plan.entry(job.key).work
        self.kills[job.rule] += 1
        self.events["kills after a checkpoint or shard"] += (work / "progress.json").exists()
        self.events["kills in the middle of a write"] += any(work.parent.rglob(f"{PARTIAL}*"))

    def truncate_checkpoint(self, job: Job) -> None:
        work = self.plan.entry(job.key).work
        self._interrupt(job, lambda: any(work.glob("checkpoint-*")))
        self._truncate(max(work.glob("checkpoint-*")))
        self._expect("is damaged", start_job(self.plan, job).finish().output)
        self.events["truncated checkpoints"] += 1

    def truncate_state(self, job: Job) -> None:
        """Of the round before this one."""
        assert job.continues
        self._truncate(self.plan.entry(job.continues).state)
        assert self._restart() == self.plan.jobs[job.continues]
        self.events["truncated states"] += 1

    def fill_disk(self, job: Job) -> None:
        """By a limit on the size of a file, which needs no privileges."""
        outputs = self.calm.entry(job.key).record()
        assert outputs
        largest = max(outputs.files.values())
        process = start_job(self.plan, job, self._chance.randrange(largest // 2, largest))
        assert process.end() == 1 and "Traceback" not in process.output, process.output
        self._expect("no room to write", process.output)
        self.events["full disks"] += 1

    def run_twice(self, job: Job) -> None:
        processes = [start_job(self.plan, job) for _ in range(2)]
        self._restart()
        outputs = "".join(process.finish().output for process in processes)
        assert outputs.count("already in the store") == 1, outputs
        self.events["jobs started twice at once"] += 1

    def _interrupt(self, job: Job, suits: Callable[[], bool]) -> None:
        """A kill counts only if the job had begun its entry and not yet finished it."""
        entry = self.plan.entry(job.key)
        while True:
            process = start_job(self.plan, job)
            before = entry.log.stat().st_size if entry.log.exists() else -1
            status = process.end(self._chance.uniform(0, self._seconds[job.key]))
            assert status in (0, -signal.SIGKILL), process.output
            if entry.record():
                self._seconds[job.key] = min(self._seconds[job.key], process.seconds)
                shutil.rmtree(entry.folder)
            elif entry.log.exists() and entry.log.stat().st_size > before and suits():
                return
            self.events["kills too early or late, not counted"] += 1

    def _truncate(self, folder: Path) -> None:
        file = self._chance.choice(sorted(filter(Path.is_file, folder.rglob("*"))))
        os.truncate(file, self._chance.randrange(file.stat().st_size - 1))  # more than a newline

    def _expect(self, message: str, output: str) -> None:
        assert message in output, f"{self.family}: expected '{message}' in:\n{output}"

    def kill_snakemake(self, times: int) -> list[str]:
        """Kill a real run with all its jobs. Its processes are fresh, so it also checks forking."""
        folder = self._folder / "snakemake"
        plan, (file, overrides) = plan_of(self.family, folder), study_of(self.family, folder)
        settings = [f"{key}={json.dumps(value)}" for key, value in overrides.items()]
        snakemake = [sys.executable, "-m", "snakemake", "train", "-s", str(ROOT / "Snakefile")]
        command = [*snakemake, "--cores", "1", "--configfile", str(file), "--config", *settings]
        training = [job for job in self.jobs if job.rule in ("train_sft", "train_round")]
        with (self._folder / "snakemake.log").open("w") as log:

            def start(*flags: str) -> subprocess.Popen[bytes]:
                return subprocess.Popen(
                    [*command, *flags], cwd=self._folder, stdout=log, stderr=log, process_group=0
                )

            for victim in sorted(self._chance.sample(range(len(training)), times)):
                while not self._kill_run(start, plan, training, victim):
                    self.events["kills too early or late, not counted"] += 1
            if start().wait(PATIENCE_SECONDS):
                raise RuntimeError(Path(log.name).read_text())
        return self._differing(plan, training)

    def _kill_run(
        self, start: Callable[..., subprocess.Popen[bytes]], plan: Plan, jobs: list[Job], done: int
    ) -> bool:
        """Once so many jobs are done, and the next is past its imports."""
        entries = [plan.entry(job.key) for job in jobs]
        process, since = start(), time.time()
        try:
            while True:
                assert process.poll() is None, "Snakemake ended before it could be killed"
                time.sleep(0.02)
                running = [e for e in entries if _changed(e.progress, since)]
                if running and sum(entry.was_finished() for entry in entries) >= done:
                    break
            time.sleep(self._chance.uniform(0, self._seconds[running[0].key] / 2))
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        start("--unlock").wait()
        if running[0].record():
            shutil.rmtree(running[0].folder)
            return False
        self.kills["whole Snakemake run"] += 1
        return True

    def _differing(self, plan: Plan, jobs: Iterable[Job]) -> list[str]:
        return [
            f"{self.family}: {job.rule} {job.label}"
            for job in jobs
            if _outcome(plan, job) != _outcome(self.calm, job)
        ]


def _changed(file: Path, since: float) -> bool:
    try:
        return file.stat().st_mtime > since
    except FileNotFoundError:
        return False


def _outcome(plan: Plan, job: Job) -> tuple[object, ...]:
    """The outputs' digest, and what that leaves out: the counts and the optimiser's state."""
    entry = plan.entry(job.key)
    record = entry.record()
    assert record
    if job.rule == "render_report":  # its executed notebooks hold the time of day
        return (file_digest(entry.folder / "index.html"),)
    files = [*entry.folder.glob("counts.json"), *sorted(entry.state.rglob("*.*"))]
    return record.digest, list(record.files), [file_digest(file) for file in files]
