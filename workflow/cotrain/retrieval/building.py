"""From shards of vectors to a faiss index. One shard at a time is in memory beside it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from cotrain.config.retrieval import IndexKind
from cotrain.errors import UserError
from cotrain.progress import Progress

HNSW_LINKS = 32
HNSW_BUILD_BREADTH = 128
PQ_CENTROIDS = 256  # one byte's worth
POINTS_PER_CENTROID = 40  # faiss warns below 39


def build_faiss(shards: Sequence[Path], kind: IndexKind, pq_bytes: int | None = None) -> Any:
    shapes = [np.load(shard, mmap_mode="r").shape for shard in shards]
    count, dimension = sum(shape[0] for shape in shapes), shapes[0][1]
    if kind == "ivf-pq":
        index = _trained_ivf_pq(shards, count, dimension, pq_bytes or max(dimension // 8, 1))
    elif kind == "hnsw":
        index = faiss.IndexHNSWFlat(dimension, HNSW_LINKS, faiss.METRIC_INNER_PRODUCT)
        index.hnsw.efConstruction = HNSW_BUILD_BREADTH
        _reserve(faiss.downcast_index(index.storage), count)
    else:
        index = faiss.IndexFlatIP(dimension)
        _reserve(index, count)
    progress = Progress("vector", count)
    for shard in shards:
        index.add(np.load(shard).astype(np.float32))
        progress.update(index.ntotal)
    return index


def _reserve(flat: Any, count: int) -> None:
    """Reserve the whole store, since one that grows needs twice its memory as it doubles."""
    flat.codes.resize(count * flat.code_size)
    flat.codes.resize(0)


def _trained_ivf_pq(shards: Sequence[Path], count: int, dimension: int, pq_bytes: int) -> Any:
    if count < PQ_CENTROIDS:
        raise UserError(
            f"retrieval.index_kind: ivf-pq needs {PQ_CENTROIDS} passages to train on, "
            f"and the corpus has {count}; use flat"
        )
    if dimension % pq_bytes:
        raise UserError(
            f"retrieval.pq_bytes: {pq_bytes} does not divide the encoder's dimension, {dimension}"
        )
    lists = min(4 * math.isqrt(count), count // POINTS_PER_CENTROID)
    # "np" skips polysemous training, which is slow and serves only searches by Hamming distance.
    factory = f"IVF{lists},PQ{pq_bytes}np"
    index: Any = faiss.index_factory(dimension, factory, faiss.METRIC_INNER_PRODUCT)
    index.pq.cp.min_points_per_centroid = 1  # or a small corpus earns a warning for every byte
    # Evenly from all shards, since a corpus is often sorted by topic.
    stride = max(count // (POINTS_PER_CENTROID * max(lists, PQ_CENTROIDS)), 1)
    sample = np.concatenate([np.load(shard)[::stride].astype(np.float32) for shard in shards])
    if faiss.get_num_gpus():
        assigner = faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(dimension))
        index.clustering_index = assigner
    index.train(sample)
    index.clustering_index = None
    return index
