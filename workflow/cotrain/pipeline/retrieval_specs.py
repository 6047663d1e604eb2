"""The specs of the rules that lead from a corpus to an index."""

from pydantic import Field

from cotrain.config.base import Section
from cotrain.config.retrieval import IndexKind
from cotrain.pipeline.keys import Ref, Spec, WeightsRef


class Published(Section):
    """A catalogue entry."""

    name: str
    checksums: dict[str, str] = Field(default_factory=dict)


class CorpusSpec(Spec):
    rule = "prepare_corpus"

    source: Ref | Published
    encoding: str | None = None

    @property
    def revision(self) -> int:
        """Return 2, which keeps a title beside `contents` and combining marks, for users' files."""
        return 1 if isinstance(self.source, Ref) and self.source.kind == "job" else 2


class CorpusRef(Section):
    prepared: Ref
    source: Ref | None  # a file that is not compressed is read where it lies


class EmbedSpec(Spec):
    rule = "embed_corpus"

    corpus: CorpusRef
    encoder: WeightsRef


class IndexSpec(Spec):
    rule = "build_index"

    corpus: CorpusRef
    encoder: WeightsRef | None = None  # without one, BM25
    prebuilt: Ref | Published | None = None  # to check, in place of vectors to index
    vectors: Ref | None = None
    kind: IndexKind = "flat"
    pq_bytes: int | None = None


class LocalSearch(Section):
    corpus: CorpusRef
    index: Ref
    encoder: WeightsRef | None = None  # without one, BM25
    prebuilt: Ref | None = None  # the user's index file, which is read where it lies
    breadth: int | None = None  # unless the search is known to be exact


class SearchSpec(Section):
    """What a job's searches depend on: an index in the store, or the name of what is served."""

    local: LocalSearch | None = None
    served: str | None = None
