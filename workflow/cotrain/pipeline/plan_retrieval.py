"""The jobs that make a corpus searchable."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

from cotrain.config.retrieval import Method, Retrieval
from cotrain.data.catalogue import Kind, catalogue_name, check_kind, names_of
from cotrain.errors import UserError, missing_extra
from cotrain.pipeline.keys import Ref, WeightsRef
from cotrain.pipeline.locations import find_file, find_model
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.plan_data import checksums_of
from cotrain.pipeline.retrieval_specs import (
    CorpusRef,
    CorpusSpec,
    EmbedSpec,
    IndexSpec,
    LocalSearch,
    Published,
    SearchSpec,
)

GENERATED = "generated"

_DENSE_KEYS = ("encoder", "index", "index_kind", "pq_bytes", "search_breadth")
_SERVER_KEYS = ("token_env", "timeout_seconds", "attempts")
_PACKAGES = {"dense": "faiss", "bm25": "bm25s"}


def plan_search(
    plan: Plan, settings: Retrieval, roots: Sequence[Path], generated: Ref | None = None
) -> SearchSpec:
    """Plan a study's index. `generated` is a corpus that another job writes."""
    if generated and settings.corpus:
        raise UserError("retrieval.corpus: this data set generates its own corpus; leave it out")
    if not generated and not settings.corpus:
        wanted = "a name for what the server holds" if settings.url else "a file of passages"
        raise UserError(f"retrieval.corpus: this key is required; give {wanted}")
    if settings.url:
        _refuse(
            settings,
            ["encoding", "method", *_DENSE_KEYS],
            "with retrieval.url, the server decides this",
        )
        return SearchSpec(served=settings.corpus or GENERATED)
    chosen = "method" in settings.model_fields_set
    method: Method = "bm25" if generated and not chosen else settings.method
    _check_local(settings, method)
    source = generated or _file(plan, str(settings.corpus), roots, "corpus")
    corpus = CorpusRef(
        prepared=plan.add(CorpusSpec(source=source, encoding=settings.encoding), "corpus"),
        source=source if isinstance(source, Ref) else None,
    )
    if method == "bm25":
        index = plan.add(IndexSpec(corpus=corpus), "BM25 index")
        return SearchSpec(local=LocalSearch(corpus=corpus, index=index))
    return SearchSpec(local=_dense(plan, settings, roots, corpus))


def _dense(
    plan: Plan, settings: Retrieval, roots: Sequence[Path], corpus: CorpusRef
) -> LocalSearch:
    folder = find_model(settings.encoder, roots, "retrieval.encoder")
    encoder = WeightsRef(
        base=plan.add_model(folder) if folder else Ref(kind="hub", name=settings.encoder)
    )
    prebuilt = _file(plan, settings.index, roots, "index") if settings.index else None
    spec = IndexSpec(
        corpus=corpus,
        encoder=encoder,
        prebuilt=prebuilt,
        vectors=None if prebuilt else plan.add(EmbedSpec(corpus=corpus, encoder=encoder), "corpus"),
        kind=settings.index_kind,
        pq_bytes=settings.pq_bytes,
    )
    return LocalSearch(
        corpus=corpus,
        index=plan.add(spec, f"{'prebuilt' if prebuilt else settings.index_kind} index"),
        encoder=encoder,
        prebuilt=prebuilt if isinstance(prebuilt, Ref) else None,
        breadth=settings.search_breadth if prebuilt or settings.index_kind != "flat" else None,
    )


def _file(plan: Plan, name: str, roots: Sequence[Path], kind: Kind) -> Ref | Published:
    if known := catalogue_name(name):
        check_kind(known, kind)
        return Published(name=known, checksums=checksums_of(plan, known))
    hint = f"; the catalogue has {', '.join(names_of(kind))}"
    return plan.add_file(find_file(name, roots, f"retrieval.{kind}", hint))


def _check_local(settings: Retrieval, method: Method) -> None:
    _refuse(settings, _SERVER_KEYS, "only for a server; set retrieval.url too")
    if method == "bm25":
        _refuse(settings, _DENSE_KEYS, "only for method dense")
    elif settings.index:
        _refuse(settings, ["index_kind", "pq_bytes"], "retrieval.index is already built")
    elif settings.index_kind == "flat":
        _refuse(settings, ["search_breadth"], "only for index_kind hnsw or ivf-pq")
    if settings.index_kind != "ivf-pq":
        _refuse(settings, ["pq_bytes"], "only for index_kind ivf-pq")
    # Not left to the index's job: that may be done, and every job that searches needs it too.
    if not find_spec(_PACKAGES[method]):
        raise missing_extra("retrieval", "retrieval")


def _refuse(settings: Retrieval, keys: Iterable[str], reason: str) -> None:
    for key in keys:
        if getattr(settings, key) != Retrieval.model_fields[key].default:
            raise UserError(f"retrieval.{key}: {reason}")
