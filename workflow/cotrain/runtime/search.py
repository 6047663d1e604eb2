"""How a job searches, whether the index is in the store or behind a URL."""

from collections.abc import Collection
from contextlib import AbstractContextManager, closing

from cotrain.core.passages import Retriever
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.retrieval_specs import SearchSpec
from cotrain.retrieval.client import RemoteRetriever
from cotrain.retrieval.documents import as_passage
from cotrain.runtime.indexes import open_corpus, open_searcher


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
