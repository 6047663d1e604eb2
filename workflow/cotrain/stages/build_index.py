"""Build a BM25 or faiss index, or check one that is already built.

Each kind's libraries are imported only for that kind.
"""

import os
from pathlib import Path

from cotrain.data.downloads import fetch
from cotrain.pipeline.retrieval_specs import IndexSpec, Published
from cotrain.retrieval.corpus import Corpus
from cotrain.retrieval.provenance import RECORD, check_provenance, record_provenance
from cotrain.runtime.context import Context
from cotrain.runtime.indexes import BM25_FOLDER, FAISS_FILE, REBUILD, encoder_identity, open_corpus
from cotrain.store.atomic import atomic


def run(spec: IndexSpec, context: Context) -> None:
    with open_corpus(spec.corpus, context.plan) as corpus:
        encoder = encoder_identity(spec.encoder, context.plan)
        if spec.prebuilt:
            _adopt(spec, context, corpus, encoder)
        elif spec.vectors:
            vectors = context.plan.path(spec.vectors)
            check_provenance(vectors, corpus, encoder, REBUILD)
            _build_dense(spec, context, sorted(vectors.glob("vectors/*.npy")))
        else:
            from cotrain.retrieval.bm25 import build_bm25

            build_bm25((document["contents"] for document in corpus), context.output(BM25_FOLDER))
        record_provenance(context.entry.folder, corpus, encoder)


def _build_dense(spec: IndexSpec, context: Context, shards: list[Path]) -> None:
    import faiss

    from cotrain.retrieval.building import build_faiss

    index = build_faiss(shards, spec.kind, spec.pq_bytes)
    with atomic(context.output(FAISS_FILE)) as scratch:
        faiss.write_index(index, str(scratch))


def _adopt(spec: IndexSpec, context: Context, corpus: Corpus, encoder: str | None) -> None:
    from cotrain.retrieval.prebuilt import check_prebuilt

    assert spec.prebuilt and spec.encoder
    if isinstance(spec.prebuilt, Published):
        file = fetch(spec.prebuilt.name, "index", context.plan.store / "downloads")
    else:
        file = context.plan.path(spec.prebuilt)
    if file.name == FAISS_FILE and file.with_name(RECORD).exists():  # one of ours
        check_provenance(file.parent, corpus, encoder, "leave out retrieval.index to build one")
    check_prebuilt(file, corpus, context.plan.weights(spec.encoder))
    if isinstance(spec.prebuilt, Published):
        _link(file, context.output(FAISS_FILE))


def _link(file: Path, link: Path) -> None:
    """Link the published index, which is too large to copy and to verify in each job."""
    link.unlink(missing_ok=True)
    try:
        os.link(file.resolve(), link)
    except OSError:  # another file system, or another user's file
        link.symlink_to(file.resolve())
