"""Compare what each job needs with the GPUs, the nodes' memory and the room in TMPDIR."""

import shutil
import tempfile
from collections.abc import Iterator

from cotrain.config.training import Request
from cotrain.doctor.findings import Finding, amount
from cotrain.doctor.needs import Need, job_need
from cotrain.doctor.sizes import Sizes
from cotrain.pipeline.plan import Plan

_LEARN_IN_LESS = "use LoRA, or more GPUs with compute.sharding; docs/memory.md lists more ways"
_SAMPLE_IN_LESS = "raise compute.vllm.tensor_parallel and the rule's gpu"


def check_memory(plan: Plan, sizes: Sizes, capacity: float | None) -> Iterator[Finding]:
    """Yield a line for each rule and figure, with its arms. `capacity` is one GPU's memory."""
    needs = {key: need for key, job in plan.jobs.items() if (need := job_need(plan, job, sizes))}
    if not needs:
        yield Finding("note", "no job loads a model onto a GPU")
        return
    jobs_of = _jobs_by_arm(plan)
    for rule, request in plan.resources.items():
        own = {key: need for key, need in needs.items() if plan.jobs[key].rule == rule}
        alike: dict[str, dict[str, Need]] = {}
        for arm, keys in jobs_of.items():
            if shared := keys & own.keys():
                need = max((own[key] for key in shared), key=lambda need: need.gpu)
                alike.setdefault(str(need), {})[arm] = need
        for arms in alike.values():
            need = max(arms.values(), key=lambda need: need.weights)
            yield _judge_gpu(f"{rule} of {', '.join(arms)}", need, capacity)
        if own:
            yield _judge_host(rule, max(n.host(request.gpu or 1) for n in own.values()), request)
    if scratch := max(need.scratch for need in needs.values()):
        yield _judge_scratch(scratch)
    if capacity is None:
        yield Finding("note", "to compare these with your GPUs, add --gpu-memory GB")


def _judge_gpu(subject: str, need: Need, capacity: float | None) -> Finding:
    text = f"{subject}: {need}"
    if capacity is None:
        return Finding("note", text)
    if need.gpu <= capacity:
        return Finding("ok", text)
    text += f", but a GPU has {amount(capacity)}"
    fix = _LEARN_IN_LESS if need.learning else _SAMPLE_IN_LESS
    return Finding("problem" if need.weights > capacity else "warning", text, fix)


def _judge_host(rule: str, host: float, request: Request) -> Finding:
    text = f"{rule}: {amount(host)} of each node's memory; mem_mb is {request.mem_mb}"
    if request.mem_mb and host > request.mem_mb * 2**20:
        return Finding("warning", text, "raise mem_mb under resources")
    return Finding("ok", text)


def _judge_scratch(scratch: float) -> Finding:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    text = (
        f"vLLM's weights take {amount(scratch)} in each node's TMPDIR; "
        f"here {folder} has {amount(free)} free"
    )
    if scratch > free:
        return Finding("warning", text, "point TMPDIR at a larger local disk, or at /dev/shm")
    return Finding("ok", text)


def _jobs_by_arm(plan: Plan) -> dict[str, set[str]]:
    last: dict[str, list[str]] = {}
    for snapshot in plan.snapshots:
        refs = filter(
            None, [snapshot.training, *snapshot.generations.values(), *snapshot.critiques.values()]
        )
        last.setdefault(snapshot.arm, []).extend(ref.name for ref in refs)
    return {arm: plan.ancestry(keys) for arm, keys in last.items()}
