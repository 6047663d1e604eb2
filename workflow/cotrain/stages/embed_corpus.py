"""Encode every passage, in shards, so that a killed job loses one shard at most."""

import numpy as np

from cotrain.core.progress import Progress
from cotrain.engines.devices import on_gpu
from cotrain.pipeline.retrieval_specs import EmbedSpec
from cotrain.retrieval.encoder import Encoder
from cotrain.retrieval.provenance import RECORD, check_provenance, record_provenance
from cotrain.retrieval.stored import encoder_identity, open_corpus
from cotrain.stages.context import Context
from cotrain.store.atomic import atomic

# Fixed, because the shard decides what is batched together, and so each vector's last bits.
SHARD_PASSAGES = 4096


def run(spec: EmbedSpec, context: Context) -> None:
    plan, folder = context.plan, context.entry.folder
    with open_corpus(spec.corpus, plan) as corpus:
        identity = encoder_identity(spec.encoder, plan)
        if (folder / RECORD).exists():
            check_provenance(folder, corpus, identity, "delete that folder to start afresh")
        record_provenance(folder, corpus, identity)
        shards = {
            start: context.output(f"vectors/{start:012}.npy")
            for start in range(0, len(corpus), SHARD_PASSAGES)
        }
        missing = [start for start, path in shards.items() if not path.exists()]
        encoder = Encoder(plan.weights(spec.encoder), on_gpu())
        progress = Progress("passage", len(corpus), min(missing, default=len(corpus)))
        for start in missing:
            end = min(start + SHARD_PASSAGES, len(corpus))
            vectors = encoder.passages(corpus.contents(range(start, end)))
            with atomic(shards[start]) as scratch, scratch.open("wb") as file:
                np.save(file, vectors.astype(np.float16))  # the precision that a GPU computes in
            context.checkpoint_saved(end)
            progress.update(end)
