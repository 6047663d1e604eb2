"""Batched search against bare faiss on the same index, and its memory. The last line is JSON.

Our side includes ordering ties, finding each passage in the corpus and parsing it. Encoding is
left out on both sides. The index is built in another process, so the peak is that of searching.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import get_args

import faiss
import numpy as np
from numpy.typing import NDArray

from cotrain.config.retrieval import IndexKind, Retrieval
from cotrain.core.passages import Query
from cotrain.retrieval.building import build_faiss
from cotrain.retrieval.corpus import Corpus, prepare_corpus
from cotrain.retrieval.dense import DenseIndex, read_index, set_breadth
from cotrain.retrieval.searcher import Searcher

SHARD = 4096
TEXT = " ".join(["passage", "of", "a", "hundred", "words"] * 20)


class Encoded:
    """Stands in for the encoder, and gives the same vectors that bare faiss is given."""

    def __init__(self, vectors: NDArray[np.float32]) -> None:
        self.vectors = vectors

    def queries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self.vectors


def unit_vectors(count: int, dimension: int, seed: int) -> NDArray[np.float32]:
    vectors = np.random.default_rng(seed).standard_normal((count, dimension), dtype=np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def build(folder: Path, count: int, dimension: int, kind: IndexKind) -> None:
    with (folder / "corpus.jsonl").open("w") as file:
        for number in range(count):
            print(json.dumps({"id": str(number), "contents": f'"{number}"\n{TEXT}'}), file=file)
    prepare_corpus(folder / "corpus.jsonl", folder)
    shards = {start: folder / f"{start}.npy" for start in range(0, count, SHARD)}
    for start, path in shards.items():
        np.save(path, unit_vectors(min(SHARD, count - start), dimension, start).astype(np.float16))
    faiss.write_index(build_faiss(list(shards.values()), kind), str(folder / "index.faiss"))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_mb(who: int = resource.RUSAGE_SELF) -> int:
    return round(resource.getrusage(who).ru_maxrss * 1024 / 1e6)


def measure(folder: Path, batch: int, topk: int, repeats: int) -> dict[str, float]:
    before = peak_mb()
    index = read_index(folder / "index.faiss")
    set_breadth(index, Retrieval().search_breadth)
    encoded = Encoded(unit_vectors(batch, index.d, seed=1))
    searcher = Searcher(Corpus(folder, folder / "corpus.jsonl"), DenseIndex(index, encoded))
    queries = [Query(f"query {number}", topk) for number in range(batch)]
    sides = {
        "bare": lambda: index.search(encoded.vectors, topk),
        "ours": lambda: searcher.search(queries),
    }
    sides["ours"]()  # to warm up
    times: dict[str, list[float]] = {name: [] for name in sides}
    for repeat in range(repeats):
        encoded.vectors = unit_vectors(batch, index.d, seed=2 + repeat)
        for name in sorted(sides, reverse=repeat % 2 == 1):  # the second finds warmer caches
            times[name].append(seconds(sides[name]))
    bare, ours = median(times["bare"]), median(times["ours"])
    return {
        "bare_queries_per_second": round(batch / bare, 1),
        "our_queries_per_second": round(batch / ours, 1),
        "share_of_bare": round(bare / ours, 3),
        "index_mb": round((folder / "index.faiss").stat().st_size / 1e6),
        "corpus_mb": round((folder / "corpus.jsonl").stat().st_size / 1e6),
        "peak_mb_before_loading": before,
        "peak_mb": peak_mb(),
        "peak_mb_building": peak_mb(resource.RUSAGE_CHILDREN),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    parser.add_argument("--dimension", type=int, default=768)
    parser.add_argument("--kind", choices=get_args(IndexKind), default="flat")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--topk", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=6)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1, get_context("spawn")) as builder:
            builder.submit(
                build, Path(scratch), given.vectors, given.dimension, given.kind
            ).result()
        figures = measure(Path(scratch), given.batch, given.topk, given.repeats)
    print(json.dumps(vars(given) | {"threads": faiss.omp_get_max_threads()} | figures))


if __name__ == "__main__":
    main()
