"""The processes that compute one job, which are called ranks."""

from typing import TypeVar

T = TypeVar("T")


class ProcessGroup:
    """A group of one process. `engines.ranks` has the group of several.

    Rank 0 leads: it alone plays, grades and writes. All ranks sample and learn. Every rank must
    make the same calls to its group, in the same order.
    """

    rank = 0
    size = 1
    local_rank = 0  # on this node
    local_size = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: T) -> T:
        """Return the leader's value."""
        return value

    def gather(self, value: T) -> list[T]:
        """Return every rank's value, by rank."""
        return [value]

    def wait(self) -> None:
        """Wait for slow work of one rank. This wait is patient, and NCCL's gives up in minutes."""
        self.gather(None)


ALONE = ProcessGroup()
