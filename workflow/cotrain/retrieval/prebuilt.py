"""A bare faiss file does not say what it was built from, so its vectors have to show it.

16 passages are encoded again, and each must lie within 0.25 of its stored vector, beyond the
index's own quantisation. That notices another encoder, corpus or order. It misses a few edited
passages, and an index built without E5's prefix.
"""

import logging
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from cotrain.core.weights import Weights
from cotrain.errors import UserError
from cotrain.retrieval.corpus import Corpus
from cotrain.retrieval.dense import read_index
from cotrain.retrieval.encoder import Encoder

PROBES = 16
# Between unit vectors, so a cosine of 0.97. Half precision moves a vector far less than this,
# and E5 puts all but nearly equal passages further apart.
TOLERANCE = 0.25

log = logging.getLogger(__name__)


def check_prebuilt(path: Path, corpus: Corpus, weights: Weights) -> None:
    index = read_index(path, mapped=True)
    if index.ntotal != len(corpus):
        raise _refusal(path, f"has {index.ntotal} vectors, but the corpus {len(corpus)} passages")
    if index.metric_type != faiss.METRIC_INNER_PRODUCT:
        raise _refusal(path, "does not rank by inner product")
    encoder = Encoder(weights)
    if index.d != encoder.dimension:
        raise _refusal(path, f"has {index.d} dimensions, but {weights.base} {encoder.dimension}")
    positions = np.unique(np.linspace(0, len(corpus) - 1, PROBES).round().astype(np.int64))
    fresh = encoder.passages(corpus.contents(positions.tolist()))
    try:
        distances = _distances(index, positions, fresh)
    except RuntimeError:
        kind = type(index).__name__
        raise _refusal(path, f"is a faiss {kind}, whose vectors cannot be checked") from None
    if not distances.max() <= TOLERANCE:
        raise _refusal(
            path,
            f"was built from another corpus, order or encoder: its vector for passage "
            f"{positions[distances.argmax()] + 1} lies {distances.max():.2f} from that of "
            f"{weights.base}, and {TOLERANCE} is allowed",
        )
    log.info("%d passages encoded again lie within %.3f of the index", len(fresh), distances.max())


def _distances(
    index: Any, positions: NDArray[np.int64], fresh: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Measure how far stored vectors are from fresh ones, beyond the index's own rounding."""
    if (lists := faiss.try_extract_index_ivf(index)) is not None:
        lists.make_direct_map()
    stored = index.reconstruct_batch(positions)
    renderer = faiss.downcast_index(index.storage) if isinstance(index, faiss.IndexHNSW) else index
    rounded = renderer.sa_decode(renderer.sa_encode(fresh))
    excess = np.square(stored - fresh).sum(axis=1) - np.square(rounded - fresh).sum(axis=1)
    return np.sqrt(excess.clip(min=0))


def _refusal(path: Path, reason: str) -> UserError:
    return UserError(f"retrieval.index: {path} {reason}")
