"""All checks, in the order that they are printed."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from cotrain.doctor import access, disk, gpus, memory, packages, slurm
from cotrain.doctor.findings import GB, Finding
from cotrain.doctor.sizes import Sizes
from cotrain.errors import UserError
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.planner import make_plan
from cotrain.pipeline.reconcile import outdated
from cotrain.pipeline.study_files import Named, open_study

Section = tuple[str, Iterable[Finding]]


def check_up(
    study: Named, overrides: Sequence[str], gpu_gigabytes: float | None, on_slurm: bool
) -> bool:
    """Print each finding as it comes, and return whether there was no problem."""
    counts: Counter[str] = Counter()
    for title, findings in _sections(study, overrides, gpu_gigabytes, on_slurm):
        print(title)
        for finding in _surviving(findings):
            print(finding, flush=True)
            counts[finding.level] += 1
    print(f"\nproblems: {counts['problem']}, warnings: {counts['warning']}")
    return not counts["problem"]


def _sections(
    study: Named, overrides: Sequence[str], gpu_gigabytes: float | None, on_slurm: bool
) -> Iterator[Section]:
    yield "Packages", packages.check_requirements()
    try:
        plan = make_plan(*open_study(study, overrides))
        pending = outdated(plan)
    except UserError as error:
        yield "Study", [Finding("problem", str(error), "correct the study; other checks need it")]
        return
    except OSError as error:  # planning writes to the store
        yield "Study", [Finding("problem", str(error), "set results_dir to a writable folder")]
        return
    yield "Study", [Finding("ok", f"{plan.study}: {len(pending)} of {len(plan.jobs)} jobs to run")]
    yield from _study_sections(plan, pending, gpu_gigabytes, on_slurm)


def _study_sections(
    plan: Plan, pending: set[str], gpu_gigabytes: float | None, on_slurm: bool
) -> Iterator[Section]:
    rules: set[str] = {job.rule for job in plan.jobs.values()}
    requests = {rule: request for rule, request in plan.resources.items() if rule in rules}
    wanted = max(request.gpu or 0 for request in requests.values())
    here = gpus.visible_gpus()
    yield "GPUs", gpus.check_gpus(here, wanted, on_slurm)

    nodes: list[slurm.Node] = []
    try:
        nodes = slurm.query_nodes() if on_slurm else []
    except UserError as error:
        yield "SLURM", [Finding("problem", str(error), "run on a login node, where sinfo works")]
    else:
        fit = slurm.check_requests(nodes, requests)
        yield "SLURM", fit if on_slurm else slurm.check_without_slurm(requests)

    # Jobs ask for a GPU by default, and use the CPU where there is none to be had.
    on_gpu = wanted > 0 and bool(here or gpu_gigabytes or any(n.limits["gpu"] for n in nodes))
    torch = packages.check_torch(on_gpu, gpus_here=bool(here))
    yield "Engines", [*torch, *packages.check_engines(plan.compute, on_gpu)]
    yield "Models", [*access.check_models(plan), *access.check_teachers(plan, pending)]
    if environment := [*access.check_environment(plan), *access.check_sandbox(plan)]:
        yield "Environment", environment

    sizes = Sizes(plan)
    capacity = gpu_gigabytes * GB if gpu_gigabytes else _capacity(here, on_slurm)
    title = "Memory of each GPU and node (estimated by arithmetic, never checked on a GPU)"
    yield title, memory.check_memory(plan, sizes, capacity)
    yield (
        "Disk (estimated)",
        chain(disk.check_writable(plan), disk.check_space(plan, sizes, pending)),
    )


def _capacity(here: Sequence[gpus.Gpu], on_slurm: bool) -> int | None:
    if on_slurm and "SLURM_JOB_ID" not in os.environ:
        return None  # a login node's GPU says nothing about those that jobs get
    return min((gpu.memory for gpu in here if gpu.memory), default=None)


def _surviving(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Turn a model without a usable config into a finding, so that the other checks go on."""
    try:
        yield from findings
    except UserError as error:
        fix = "name a causal model that transformers loads without remote code; see Models above"
        yield Finding("problem", f"no estimate: {error}", fix)
