"""What the roles can search."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from cotrain.config.base import Section
from cotrain.config.credentials import KeyVariable, ServerUrl
from cotrain.config.data import Encoding

Method = Literal["dense", "bm25"]
IndexKind = Literal["flat", "hnsw", "ivf-pq"]

DEFAULT_ENCODER = "intfloat/e5-base-v2"


class Retrieval(Section):
    corpus: str | None = None
    """A JSON Lines file, plain or gzipped, or `wiki-18`. With `url`, a name for what is served."""
    encoding: Encoding | None = None
    """The corpus's encoding, if it is not UTF-8 or UTF-16."""
    method: Method = "dense"
    """`dense` searches E5 vectors, and `bm25` words. The lab's corpus defaults to `bm25`."""
    encoder: str = DEFAULT_ENCODER
    """An E5 model: a folder or a hub name."""
    index: str | None = None
    """A faiss file that is already built, such as `e5_Flat.index`, or `wiki-18-e5`."""
    index_kind: IndexKind = "flat"
    """The index to build. `flat` is exact, `hnsw` is fast, and `ivf-pq` is small."""
    pq_bytes: PositiveInt | None = None
    """What `ivf-pq` keeps of a vector. It must divide the dimension; the default is an eighth."""
    search_breadth: PositiveInt = 128
    """Candidates that `hnsw` keeps, or lists that `ivf-pq` scans. More is slower and finds more."""
    url: ServerUrl | None = None
    """A server with Search-R1's `/retrieve`, to use instead of an index inside each job."""
    token_env: KeyVariable | None = None
    """The environment variable that holds the server's bearer token."""
    timeout_seconds: PositiveFloat = 120
    """How long to wait for the server's reply to one request."""
    attempts: PositiveInt = 10
    """Tries for one request, with growing pauses. Ten outlast an outage of four minutes."""
