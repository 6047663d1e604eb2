"""Open a plan's corpus and index, whether they are in the store or behind a URL."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from cotrain.core.passages import Retriever
from cotrain.pipeline.keys import WeightsRef
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.retrieval_specs import CorpusRef, LocalSearch, SearchSpec
from cotrain.retrieval.client import RemoteRetriever
from cotrain.retrieval.corpus import Corpus
from cotrain.retrieval.documents import as_passage
from cotrain.retrieval.provenance import check_provenance
from cotrain.retrieval.searcher import Index, Searcher

BM25_FOLDER = "bm25"
FAISS_FILE = "index.faiss"
REBUILD = "build it again with: cotrain rerun data"


def open_corpus(ref: CorpusRef, plan: Plan) -> closing[Corpus]:
    return closing(Corpus(plan.path(ref.prepared), plan.path(ref.source) if ref.source else None))


def encoder_identity(ref: WeightsRef | None, plan: Plan) -> str | None:
    """Return a folder's digest, or a hub name with its commit."""
    if ref is None:
        return None
    if ref.base.kind == "hub":
        return f"{ref.base.name}@{plan.weights(ref).revision}"
    return ref.base.name


@contextmanager
def open_searcher(
    search: LocalSearch, plan: Plan, gpu: bool = False, ranks: int = 1
) -> Iterator[Searcher]:
    with open_corpus(search.corpus, plan) as corpus:
        encoder = encoder_identity(search.encoder, plan)
        check_provenance(plan.path(search.index), corpus, encoder, REBUILD)
        yield Searcher(corpus, _load_index(search, plan, gpu, ranks))


def _load_index(search: LocalSearch, plan: Plan, gpu: bool, ranks: int) -> Index:
    """Load an index, and import only the libraries of its kind."""
    if search.encoder is None:
        from cotrain.retrieval.bm25 import Bm25Index

        return Bm25Index(plan.path(search.index / BM25_FOLDER))
    from cotrain.retrieval.dense import DenseIndex, on_gpus, read_index, set_breadth
    from cotrain.retrieval.encoder import Encoder

    encoder = Encoder(plan.weights(search.encoder), gpu)
    index = read_index(plan.path(search.prebuilt or search.index / FAISS_FILE))
    if search.breadth:
        set_breadth(index, search.breadth)
    return DenseIndex(on_gpus(index) if gpu else index, encoder, ranks)


def open_retriever(
    spec: SearchSpec, plan: Plan, ranks: int = 1
) -> AbstractContextManager[Retriever]:
    """Open the index, or connect to its server. `ranks` is how many the job has on this node.

    An index in this process stays on the CPU, since the GPUs' memory is the policies'.
    """
    if spec.local:
        return open_searcher(spec.local, plan, ranks=ranks)
    assert plan.retrieval is not None
    return closing(RemoteRetriever(plan.retrieval))


def titles_of(spec: SearchSpec, plan: Plan, ids: Collection[str]) -> dict[str, str]:
    """Return the titles of those ids that a local corpus has. A server cannot tell any."""
    titles: dict[str, str] = {}
    missing = set(ids)
    if spec.local is None or not missing:
        return titles
    with open_corpus(spec.local.corpus, plan) as corpus:
        for document in corpus:
            if document.get("id") in missing:
                titles[document["id"]] = as_passage(document).title
                missing.remove(document["id"])
                if not missing:
                    break
    return titles
