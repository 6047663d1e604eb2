"""This machine's GPUs. The driver is asked, since a CPU build of torch would see none."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cotrain.doctor.findings import Finding, amount
from cotrain.engines.nvidia import query_gpus


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int | None  # in bytes; a GPU that shares the host's memory reports none


def visible_gpus() -> list[Gpu]:
    rows = (row for row in query_gpus("name", "memory.total") if len(row) == 2)
    return [Gpu(name, int(mib) * 2**20 if mib.isdigit() else None) for name, mib in rows]


def check_gpus(gpus: Sequence[Gpu], wanted: int, on_slurm: bool) -> Iterator[Finding]:
    """Compare the GPUs here with `wanted`, the most that any job asks for on one node."""
    for gpu, count in Counter(gpus).items():
        memory = f" with {amount(gpu.memory)}" if gpu.memory else ""
        yield Finding("ok", f"{count} x {gpu.name}{memory}")
    if not gpus:
        meaning = "as is normal on a login node" if on_slurm else "so jobs here use the CPU"
        yield Finding("note", f"no GPU is visible, {meaning}")
    elif wanted > len(gpus) and not on_slurm:
        text = f"a job asks for {wanted} GPUs, but this machine has only {len(gpus)}"
        yield Finding(
            "problem",
            text,
            f"set gpu to at most {len(gpus)} under resources, or add --profile slurm",
        )
