"""Encode every passage, in shards, so that a killed job loses one shard at most."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from cotrain.engines.devices import on_gpu
from cotrain.errors import DamagedError
from cotrain.pipeline.retrieval_specs import EmbedSpec
from cotrain.retrieval.encoder import Encoder
from cotrain.retrieval.provenance import check_provenance, record_provenance
from cotrain.runtime.context import Context
from cotrain.runtime.indexes import encoder_identity, open_corpus
from cotrain.runtime.shards import fill_shards
from cotrain.store.atomic import atomic

# Fixed, because the shard decides what is batched together, and so each vector's last bits.
SHARD_PASSAGES = 4096


def run(spec: EmbedSpec, context: Context) -> None:
    plan, folder = context.plan, context.entry.folder
    with open_corpus(spec.corpus, plan) as corpus:
        identity = encoder_identity(spec.encoder, plan)
        with suppress(FileNotFoundError, DamagedError):  # it is about to be written
            check_provenance(folder, corpus, identity, "delete that folder to start afresh")
        record_provenance(folder, corpus, identity)
        shards = {
            start: context.output(f"vectors/{start:012}.npy")
            for start in range(0, len(corpus), SHARD_PASSAGES)
        }
        encoder = Encoder(plan.weights(spec.encoder), on_gpu())

        def write(path: Path, span: range) -> None:
            vectors = encoder.passages(corpus.contents(span))
            with atomic(path) as scratch, scratch.open("wb") as file:
                np.save(file, vectors.astype(np.float16))  # the precision that a GPU computes in

        fill_shards(context, "passage", len(corpus), shards, write, _open)


def _open(shard: Path) -> np.ndarray:
    try:
        return np.load(shard, mmap_mode="r")
    except (EOFError, ValueError) as error:
        raise DamagedError(shard, error) from None
