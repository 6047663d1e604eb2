"""Download and unpack a corpus, check it, and note where each passage lies."""

import logging

from cotrain.data.downloads import fetch
from cotrain.pipeline.retrieval_specs import CorpusSpec, Published
from cotrain.retrieval.corpus import prepare_corpus
from cotrain.runtime.context import Context

log = logging.getLogger(__name__)


def run(spec: CorpusSpec, context: Context) -> None:
    if isinstance(spec.source, Published):
        source = fetch(spec.source.name, "corpus", context.plan.store / "downloads")
    else:
        source = context.plan.path(spec.source)
    log.info("%d passages", prepare_corpus(source, context.entry.folder, spec.encoding))
