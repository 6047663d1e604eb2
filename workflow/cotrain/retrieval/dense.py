"""Search by inner product, with faiss."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import faiss
import numpy as np
from numpy.typing import NDArray

from cotrain.core.passages import Query
from cotrain.errors import UserError
from cotrain.retrieval.searcher import Hit

# faiss cuts through equal scores as it likes, so it is asked for a few more hits than are wanted.
SPARE_HITS = 4


class QueryEncoder(Protocol):
    def queries(self, texts: Sequence[str]) -> NDArray[np.float32]: ...


class DenseIndex:
    """A faiss index and the encoder of its queries.

    `ranks` is how many processes divide this node's cores. The others wait while this one
    searches, so faiss takes their threads too.
    """

    def __init__(self, index: Any, encoder: QueryEncoder, ranks: int = 1) -> None:
        self._index = index
        self._encoder = encoder
        self._ranks = ranks

    def rank(self, queries: Sequence[Query]) -> list[list[Hit]]:
        vectors = self._encoder.queries([query.text for query in queries])
        width = min(max(query.count for query in queries) + SPARE_HITS, self._index.ntotal)
        with _more_threads(self._ranks):
            scores, positions = self._index.search(vectors, width)
        order = np.lexsort((positions, -scores))
        scores, positions = (np.take_along_axis(a, order, 1).tolist() for a in (scores, positions))
        return [
            # faiss pads with -1 where it found too few.
            [hit for hit in zip(row, values, strict=True) if hit[0] >= 0][: query.count]
            for query, row, values in zip(queries, positions, scores, strict=True)
        ]


@contextmanager
def _more_threads(factor: int) -> Iterator[None]:
    """Multiply faiss's threads for a while. torch may share its OpenMP, and so this setting."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(threads * factor)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


def read_index(path: Path, mapped: bool = False) -> Any:
    """Read an index. `mapped` leaves the vectors on disk, which suits a look at a few."""
    try:
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC if mapped else 0)
    except RuntimeError as error:
        cause = str(error).rpartition("failed: ")[2].strip()[-200:]
        raise UserError(f"{path} is not a whole faiss index ({cause})") from None


def set_breadth(index: Any, breadth: int) -> None:
    if (lists := faiss.try_extract_index_ivf(index)) is not None:
        lists.nprobe = min(breadth, lists.nlist)
    elif isinstance(index, faiss.IndexPreTransform):
        set_breadth(faiss.downcast_index(index.index), breadth)
    elif isinstance(index, faiss.IndexHNSW):
        index.hnsw.efSearch = breadth


def on_gpus(index: Any) -> Any:
    """Split over all visible GPUs in half precision, as Search-R1's server does."""
    if isinstance(index, faiss.IndexHNSW):  # faiss has it for the CPU alone
        return index
    options = faiss.GpuMultipleClonerOptions()
    options.shard = options.useFloat16 = True
    return faiss.index_cpu_to_all_gpus(index, co=options)
