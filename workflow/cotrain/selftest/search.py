"""Hold each kind of faiss index against exact inner products."""

from statistics import fmean

import numpy as np

from cotrain.config.retrieval import IndexKind
from cotrain.selftest.checks import Bench, Skipped, need

VECTORS, WIDTH, QUERIES, HITS = 4096, 64, 64, 10
# How often the true nearest vector is among the hits. Only the flat index is exact.
LEAST_RECALL: dict[IndexKind, float] = {"flat": 1, "hnsw": 0.9, "ivf-pq": 0.9}


def check(bench: Bench) -> None:
    need("faiss", "gpu" if bench.on_gpu else "retrieval")
    import faiss

    from cotrain.retrieval.building import build_faiss
    from cotrain.retrieval.dense import on_gpus, set_breadth

    if bench.on_gpu and not faiss.get_num_gpus():
        raise Skipped("this faiss is built for the CPU; the extra 'gpu' has faiss-gpu")
    chance = np.random.default_rng(0)
    vectors = chance.standard_normal((VECTORS, WIDTH), dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries = vectors[:QUERIES] + 0.03 * chance.standard_normal((QUERIES, WIDTH), dtype=np.float32)
    nearest = (queries @ vectors.T).argmax(axis=1)
    np.save(shard := bench.folder / "vectors.npy", vectors)
    for kind, least in LEAST_RECALL.items():
        index = build_faiss([shard], kind)
        set_breadth(index, 64)
        _, hits = (on_gpus(index) if bench.on_gpu else index).search(queries, HITS)
        recall = fmean(best in row for best, row in zip(nearest, hits, strict=True))
        bench.at_least(f"{kind}: recall@{HITS}", recall, least)
