"""What the Snakefile sees of a study. Only this and `slurm_plugin` use its private parts."""

import atexit
import gc
import json
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from snakemake.jobs import Job as SnakemakeJob

from cotrain.config.credentials import read_key
from cotrain.config.load import load_study, parse_overrides
from cotrain.console.handler import LogHandler
from cotrain.engines.nvidia import gpus_are_hidden, has_gpu
from cotrain.errors import one_message
from cotrain.pipeline.batches import JobGraph, batches
from cotrain.pipeline.environment_specs import EnvironmentSpec
from cotrain.pipeline.history import has_damaged_latest_plan, note_start, only_run
from cotrain.pipeline.keys import find
from cotrain.pipeline.links import link_runs
from cotrain.pipeline.partial_runs import with_finished_runs
from cotrain.pipeline.plan import PUBLISHED, STAGES, Job, Plan
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.preflight import check_dry_run, check_pair_files, check_prepared
from cotrain.pipeline.reconcile import reconcile
from cotrain.pipeline.rerun import RERUN_VARIABLE, Rerun
from cotrain.pipeline.resources import DATASET_JOBS, MODEL_RULES, check_engines, rule_of
from cotrain.pipeline.retries import RetryPolicy
from cotrain.pipeline.retrieval_specs import SearchSpec
from cotrain.pipeline.slurm_paths import check_slurm_paths
from cotrain.pipeline.slurm_plugin import patch_plugins
from cotrain.pipeline.study_files import STUDY_VARIABLE
from cotrain.runtime.fork_server import ForkServers
from cotrain.tracking import track

DRY_PLANS = ".snakemake/dry-runs"  # for the commands that --printshellcmds shows


class Driver:
    def __init__(self, workflow: Any, default_study: Path) -> None:
        self._scripts = Path(workflow.basedir) / "scripts"
        self._workflow = workflow
        self._rerun: list[str] = []
        self._elsewhere: Path | None = None  # a dry run's manifests
        self._has_started = False
        atexit.register(gc.freeze)  # or Python would look for garbage among all imports as it ends
        patch_plugins()
        if not workflow.is_main_process:  # a job on a compute node
            self._frozen = Path(workflow.overwrite_configfiles[0])
            with one_message():
                self.plan = Plan.thaw(self._frozen)
            self._graph = JobGraph(self.plan)
            return
        with one_message():
            named = json.loads(os.environ.pop(STUDY_VARIABLE, "[]"))
            files = [*workflow.overwrite_configfiles] or [*map(Path, named)] or [default_study]
            self._plan(files)

    def check_ready(self, dag: Any) -> None:
        """Run the checks that need the network or the environment, for the jobs about to run."""
        needed = None
        with one_message():
            if self._workflow.executor_plugin.name == "slurm":
                check_slurm_paths(sys.executable, [self.plan.workdir, self._scripts, self._frozen])
            keys = filter(None, (job.wildcards_dict.get("key") for job in dag.needrun_jobs()))
            jobs = [job for key in keys for job in self.plan.batch(key)]
            kind = self._workflow.executor_plugin.common_settings
            if kind.local_exec and not kind.touch_exec:
                self._fork_servers.start(self._forked(jobs))
            for job in jobs:
                check_engines(job.rule, self.plan.compute)
                spec = job.spec()
                spec.check_ready()
                spec.check_inputs(self.plan.path)
                if self.plan.retrieval and any(find(SearchSpec, spec)):
                    read_key(self.plan.retrieval.token_env, "retrieval.token_env")
                needed = needed or next(find(EnvironmentSpec, spec), None)
                for weights in spec.hub_models():
                    self.plan.weights(weights)
            check_prepared(self.plan, jobs)
            for setting, policy in self.plan.endpoints.values() if jobs else ():
                read_key(policy.api_key_env, f"{setting}.api_key_env")
            if needed:
                needed.check(self.plan.path)
            self._note_start()

    def _plan(self, files: list[Path]) -> None:
        """Plan the study, and write nothing yet: --unlock, --dag and the like start nothing."""
        overrides = parse_overrides(self._workflow.config_settings.config_args)
        chosen = make_plan(load_study(files, overrides), files)
        self.plan = with_finished_runs(chosen, files, overrides)
        if request := os.environ.get(RERUN_VARIABLE):
            keys = Rerun.model_validate_json(request).keys(self.plan)
            self._rerun = [
                k for k in keys if k in chosen.jobs or self.plan.jobs[k].rule in PUBLISHED
            ]
        if self._workflow.output_settings.dryrun:
            self._scratch = TemporaryDirectory(prefix="cotrain-")
            self._elsewhere = Path(self._scratch.name)
        self._frozen, self._graph = Path("PLAN"), JobGraph(self.plan)
        self._workflow.execute = partial(self._execute, self._workflow.execute)

    def _execute(self, execute: Callable[..., None], executor_plugin: Any, **more: Any) -> None:
        """Stand in for Snakemake's own method, which only runs and dry runs call."""
        kind = executor_plugin.common_settings
        starts_jobs = not (kind.dryrun_exec or kind.touch_exec)
        with ExitStack() as stack:
            with one_message():
                if starts_jobs:
                    stack.enter_context(only_run(self.plan))
                    self._fork_servers = stack.enter_context(ForkServers())
                pending, due = self._prepare(starts_jobs)
            manager = self._workflow.logger_manager
            for console in (own for own in manager.plugin_handlers if isinstance(own, LogHandler)):
                if kind.dryrun_exec:
                    console.dry_run = [
                        f"\n{self.plan.study} is valid, with {len(due)} jobs to run."
                    ]
                elif starts_jobs:
                    console.snakemakes_logs = manager.get_logfile()
                    keys = {job.key for job in pending}
                    stack.enter_context(console.following(self.plan, keys, due, kind.local_exec))
            execute(executor_plugin=executor_plugin, **more)
            if starts_jobs and not self._has_started:
                # A run with nothing to do counts if settings were changed back, or as a repair.
                is_trained = not any(job.rule == "train_round" for job in pending)
                with one_message():
                    if is_trained or has_damaged_latest_plan(self.plan.folder):
                        self._note_start()

    def _prepare(self, starts_jobs: bool) -> tuple[list[Job], set[str]]:
        """Return the jobs that are out of date, and the keys of those that the targets need."""
        plan, workflow = self.plan, self._workflow
        pending = reconcile(plan, self._rerun, self._elsewhere)
        due = self._wanted() & {job.key for job in pending}
        if self._elsewhere:
            check_dry_run(plan, [job for job in pending if job.key in due])
        else:
            check_pair_files(plan, [job for job in pending if job.key in due])
        plan.batches = batches(plan, due)
        # These flags follow the graph's edges, so it then has none but those of real inputs.
        is_cut = workflow.dag_settings.until or workflow.dag_settings.omit_from
        self._graph = JobGraph(plan, () if is_cut else due)
        self._frozen = plan.freeze() if starts_jobs else plan.write_into(plan.workdir / DRY_PLANS)
        # Snakemake starts again inside each cluster job, with the same study file and overrides.
        # Handing it the frozen plan instead makes later edits harmless.
        workflow.config_settings.configfiles = [self._frozen]
        workflow.config_settings.config_args = []
        workflow.execution_settings.lock = False  # the study's own lock expires with its run
        self._decide_retries(pending)
        return pending, due

    def _wanted(self) -> set[str]:
        """Return the jobs that the named stages need, or all unless a file is asked for."""
        targets = self._workflow.dag_settings.targets or ["all"]
        stages = ["report" if target == "all" else target for target in targets]
        keys = [key for stage in stages if stage in STAGES for key in self._through(stage)]
        return self.plan.ancestry(keys + self._rerun * ("rerun" in targets))

    def _forked(self, jobs: list[Job]) -> dict[tuple[bool, int], list[str]]:
        """Return the rules whose jobs are forked, by whether they load a model and by threads."""
        found: dict[tuple[bool, int], list[str]] = {}
        with_gpus = not gpus_are_hidden() and has_gpu()
        for rule in dict.fromkeys(job.rule for job in jobs):
            has_model = rule_of(rule) in MODEL_RULES
            if not (with_gpus and has_model):  # CUDA does not survive a fork
                threads = min(self.threads(rule) or 1, self._workflow.cores)
                found.setdefault((has_model, threads), []).append(rule_of(rule))
        return found

    def _note_start(self) -> None:
        """Make this the study's latest run."""
        link_runs(self.plan)
        track(self.plan, self._frozen)
        note_start(self._frozen)
        self._has_started = True

    def _decide_retries(self, pending: list[Job]) -> None:
        """Snakemake has only a fixed count, which it reads when a job has failed."""
        policy = RetryPolicy([self.plan.entry(job.key) for job in pending])

        def restart_times(job: Any) -> int:
            key = job.wildcards_dict.get("key")
            batch = [self.plan.entry(own.key) for own in self.plan.batch(key)] if key else []
            again = batch and policy.after_failure(batch, job.rule.restart_times)
            return job.attempt if again else 0

        SnakemakeJob.restart_times = property(restart_times)

    def manifest(self, rule: str) -> str:
        return str((self._elsewhere or self.plan.manifests) / rule / "{key}.json")

    def inputs(self, wildcards: Any) -> list[str]:
        return self._manifests(self._graph.waits_for(wildcards.key))

    @property
    def labels(self) -> "_Labels":
        return _Labels(self.plan)

    def through(self, stage: str) -> Callable[[Any], list[str]]:
        """Give the manifests of a stage and of all before it, once the batches are known."""
        return lambda _: self._manifests(self._through(stage))

    def _through(self, stage: str) -> list[str]:
        stages = list(STAGES)[: list(STAGES).index(stage) + 1]
        return [key for key, job in self.plan.jobs.items() if job.stage in stages]

    def to_rerun(self, _: Any) -> list[str]:
        return self._manifests(self._rerun)

    def threads(self, rule: str) -> int | None:
        return self.plan.resources[rule].threads

    def resources(self, rule: str) -> dict[str, int | str]:
        request = self.plan.resources[rule].model_dump(exclude={"threads"})
        # SLURM's plugin would otherwise start the script once for each GPU.
        request["tasks_per_gpu"] = 0
        # `nodes` is passed even if it is 1, or SLURM would gather the GPUs from several nodes.
        if (nodes := request["nodes"]) == 1:
            return request
        # The plugin starts the script in a job step, except in an MPI job, which calls srun itself.
        # Its `gpu` is a total that SLURM may spread unevenly, whereas `gres` is for each node.
        gpus = {"gres": f"gpu:{request['gpu']}"} if request["gpu"] else {}
        return request | {"tasks": nodes, "mpi": "srun", "gpu": 0} | gpus

    def dataset_resources(self) -> dict[str, Callable[[Any], int | str | None]]:
        """Return the requests of `generate_dataset`, which follow the kind of each job."""
        requests = {kind: self.resources(kind) for kind in DATASET_JOBS}

        def of_kind(name: str) -> Callable[[Any], int | str | None]:
            return lambda wildcards: requests[wildcards.kind].get(name)

        return {name: of_kind(name) for request in requests.values() for name in request}

    @cached_property
    def commands(self) -> dict[str, str]:
        """Return each rule's command. As a parameter, a changed path would rerun the rule."""
        return {
            rule: shlex.join(
                [sys.executable, str(self._scripts / f"{rule_of(rule)}.py"), str(self._frozen)]
            )
            for rule in self.plan.resources
        }

    @cached_property
    def _manifest_of(self) -> dict[str, str]:
        return {key: str(self.plan.manifest(key, self._elsewhere)) for key in self.plan.jobs}

    def _manifests(self, keys: list[str]) -> list[str]:
        # Never `ancient`: Snakemake then skips missing jobs below one that it reruns.
        return [self._manifest_of[key] for key in self._graph.nodes(keys)]


class _Labels:
    """Lets a rule's message name its jobs, as `{study.labels:{wildcards.key}}`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __format__(self, key: str) -> str:
        return "\n    and ".join(job.label for job in self._plan.batch(key))
