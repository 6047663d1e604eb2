"""Whether the cluster could ever start each rule's job. Nothing is submitted."""

import math
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cotrain.config.training import Request
from cotrain.doctor.findings import Finding, first_line
from cotrain.errors import UserError
from cotrain.pipeline.slurm_plugin import require_plugin

COMMANDS = ("sinfo", "sbatch", "squeue", "srun", "scancel")
TIMEOUT_SECONDS = 30
_OUT_OF_SERVICE = ("down", "drain", "fail", "future", "inval", "maint", "unknown")


@dataclass(frozen=True)
class Node:
    """A node as one partition offers it."""

    name: str
    partition: str
    is_default: bool
    in_service: bool
    limits: Mapping[str, float]  # by the fields of a request

    def holds(self, request: Request) -> bool:
        return all((getattr(request, key) or 0) <= most for key, most in self.limits.items())


def query_nodes() -> list[Node]:
    if missing := [command for command in COMMANDS if not shutil.which(command)]:
        raise UserError(f"some of SLURM's commands are not on PATH: {', '.join(missing)}")
    query = ["sinfo", "--noheader", "--Node", "--format=%N|%P|%a|%T|%c|%m|%G|%l"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise UserError(f"the controller did not answer in {TIMEOUT_SECONDS} seconds") from None
    if done.returncode != 0:
        raise UserError(f"the controller does not answer ({first_line(done.stderr)})")
    return [_node(line) for line in done.stdout.splitlines() if "|" in line]


def check_without_slurm(requests: Mapping[str, Request]) -> Iterator[Finding]:
    if spread := [rule for rule, request in requests.items() if (request.nodes or 1) > 1]:
        text = f"jobs run on this machine, but several nodes are asked for by {', '.join(spread)}"
        yield Finding("problem", text, "add --profile slurm, or set nodes to 1 under resources")
    else:
        yield Finding(
            "note", "jobs run on this machine; with --profile slurm, the cluster is checked"
        )


def check_requests(nodes: Sequence[Node], requests: Mapping[str, Request]) -> Iterator[Finding]:
    yield Finding("ok", f"the controller answers; nodes: {len({node.name for node in nodes})}")
    try:
        require_plugin()
    except UserError as error:
        yield Finding("problem", str(error))
    for request in dict.fromkeys(requests.values()):
        rules = ", ".join(rule for rule in requests if requests[rule] == request)
        yield _check_request(nodes, request, rules)


def _check_request(nodes: Sequence[Node], request: Request, rules: str) -> Finding:
    asked = ", ".join(f"{k} {v}" for k, v in request.model_dump(exclude_none=True).items())
    subject = f"{rules} ({asked})"
    if not _partitions(nodes, request):
        text = f"{subject}: {_obstacle(nodes, request)}"
        return Finding("problem", text, "ask for less under resources in the study file")
    usable = _partitions([node for node in nodes if node.in_service], request)
    if not usable:
        return Finding("warning", f"{subject}: the nodes that fit are out of service; see sinfo -R")
    text = f"{subject}: fits {', '.join(usable)}"
    if any(node.is_default and node.partition in usable for node in nodes):
        return Finding("ok", text)
    fix = "set slurm_partition in slurm/config.yaml, if you have not"
    return Finding("warning", f"{text}, but not the default partition", fix)


def _partitions(nodes: Sequence[Node], request: Request) -> list[str]:
    counts = Counter(node.partition for node in nodes if node.holds(request))
    return [partition for partition, count in counts.items() if count >= (request.nodes or 1)]


def _obstacle(nodes: Sequence[Node], request: Request) -> str:
    for key in nodes[0].limits if nodes else ():
        most = max(node.limits[key] for node in nodes)
        if (getattr(request, key) or 0) > most:
            return f"no node offers more than {key} {most:.0f}"
    if any(node.holds(request) for node in nodes):
        return f"no partition has {request.nodes} such nodes"
    return "no node offers all of this together"


def _node(line: str) -> Node:
    name, partition, available, state, cpus, memory, gres, time_limit = line.strip().split("|")
    return Node(
        name=name,
        partition=partition.removesuffix("*"),
        is_default=partition.endswith("*"),
        in_service=available == "up" and not state.startswith(_OUT_OF_SERVICE),
        limits={
            "gpu": _gpu_count(gres),
            "threads": int(cpus.removesuffix("+")),
            "mem_mb": int(memory.removesuffix("+")),
            "runtime": _minutes(time_limit),
        },
    )


def _gpu_count(gres: str) -> int:
    """Count the GPUs in a list such as `gpu:a100:4(S:0,1),gpu:v100:2,shard:8`."""
    resources = (resource.split(":") for resource in re.sub(r"\(.*?\)", "", gres).split(","))
    return sum(int(r[-1]) if r[-1].isdigit() else 1 for r in resources if r[0] == "gpu")


def _minutes(limit: str) -> float:
    """Read `[days-][hours:]minutes:seconds`, or a word such as `infinite`."""
    if not limit[:1].isdigit():
        return math.inf
    minutes_in = (0, 1, 60, 24 * 60)  # a second, a minute, an hour and a day
    parts = reversed(re.split("[-:]", limit))
    return sum(int(part) * scale for part, scale in zip(parts, minutes_in, strict=False))
