"""A process group of several ranks, which a launcher has started with torchrun's variables."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from cotrain.engines.devices import check_gpu
from cotrain.errors import UserError
from cotrain.process_group import ProcessGroup

T = TypeVar("T")

# Followers wait while the leader waits for a lock or a teacher. The job's time limit ends a hang.
PATIENCE = timedelta(days=14)


class Ranks(ProcessGroup):
    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.local_rank = int(os.environ["LOCAL_RANK"])
        self.local_size = int(os.environ["LOCAL_WORLD_SIZE"])
        # Not on NCCL, where a waiting rank keeps busy the GPU that vLLM is using.
        self._group = dist.new_group(backend="gloo", timeout=PATIENCE)

    def broadcast(self, value: T) -> T:
        box = [value]
        with _noticing_losses():
            dist.broadcast_object_list(box, group=self._group)
        return box[0]

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [None] * self.size
        with _noticing_losses():
            dist.all_gather_object(values, value, group=self._group)
        return values


@contextmanager
def _noticing_losses() -> Iterator[None]:
    """End quietly if another rank failed, since a traceback here would bury its reason."""
    try:
        yield
    except RuntimeError as error:
        if "by peer" not in str(error):
            raise
        sys.exit(f"rank {dist.get_rank()} stops, because another rank has")


@contextmanager
def joined() -> Iterator[ProcessGroup]:
    gpus, local_rank = torch.cuda.device_count(), int(os.environ["LOCAL_RANK"])
    if 0 < gpus < (wanted := int(os.environ["LOCAL_WORLD_SIZE"])):
        raise UserError(f"resources: the job asks for {wanted} GPUs a node, and sees {gpus}")
    check_gpu(local_rank)
    if gpus:
        torch.cuda.set_device(local_rank)
    dist.init_process_group("nccl" if gpus else "gloo")
    world = Ranks()
    yield world
    world.wait()
    dist.destroy_process_group()
