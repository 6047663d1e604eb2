"""Start a job's script again, once for each rank, with the variables that torchrun would set.

torchrun itself serves its rendezvous on every network interface, and hides its workers in sessions
of their own, where a kill of the job misses them. Ranks read the same variables.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from cotrain.errors import UserError

GRACE_SECONDS = 10  # for the other ranks to end by themselves once one has failed
_RANKS_FROM_SLURM = 'RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID exec "$@"'


def is_rank() -> bool:
    return "LOCAL_RANK" in os.environ


def launch(nodes: int, per_node: int) -> int:
    """Start the ranks, and return their exit status."""
    if nodes > 1 and "SLURM_JOB_ID" not in os.environ:
        raise UserError("resources: more than one node needs SLURM; run with --profile slurm")
    command = [sys.executable, *sys.argv]
    threads = int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))
    host = "127.0.0.1"
    if nodes > 1:
        host = socket.gethostbyname(os.environ.get("MASTER_ADDR") or socket.gethostname())
    with _rendezvous(host) as port:
        variables = os.environ | {
            "MASTER_ADDR": host,
            "MASTER_PORT": str(port),
            "TORCHELASTIC_USE_AGENT_STORE": "True",  # rank 0 need not start a rendezvous
            "WORLD_SIZE": str(nodes * per_node),
            "LOCAL_WORLD_SIZE": str(per_node),
            "OMP_NUM_THREADS": str(max(1, threads // per_node)),
            "MKL_NUM_THREADS": str(max(1, threads // per_node)),
        }
        if nodes > 1:
            layout = [f"--nodes={nodes}", f"--ntasks={nodes * per_node}"]
            srun = ["srun", *layout, f"--ntasks-per-node={per_node}", "--cpu-bind=none"]
            ranks = ["--kill-on-bad-exit", "sh", "-c", _RANKS_FROM_SLURM, "-", *command]
            return subprocess.call([*srun, *ranks], env=variables)
        variables = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} | variables
        return _supervise(
            [
                subprocess.Popen(command, env=variables | {"RANK": rank, "LOCAL_RANK": rank})
                for rank in map(str, range(per_node))
            ]
        )


@contextmanager
def _rendezvous(host: str) -> Iterator[int]:
    from torch.distributed import TCPStore

    listener = socket.create_server((host, 0))
    port = listener.getsockname()[1]
    store = TCPStore(host, port, is_master=True, master_listen_fd=listener.detach())
    yield store.port


def _supervise(ranks: Sequence[subprocess.Popen[bytes]]) -> int:
    """Stop all ranks when one fails, since the others could wait for it forever."""
    try:
        while None in (statuses := [rank.poll() for rank in ranks]) and not any(statuses):
            time.sleep(0.1)
        deadline = time.monotonic() + GRACE_SECONDS
        with suppress(subprocess.TimeoutExpired):
            for rank in ranks:
                rank.wait(deadline - time.monotonic())
        return int(any(statuses))
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()
