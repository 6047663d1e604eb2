"""What an index was built from. It is noted beside the index, and compared before each use.

An entry of `embed_corpus` has vectors/<first passage>.npy in float16. One of `build_index` has
index.faiss, which `faiss.read_index` opens, or bm25/, which `bm25s.BM25.load` opens. There
words.json has the pattern that split the passages; without that file, combining marks split words.
"""

from pathlib import Path
from typing import Any

from cotrain.errors import UserError
from cotrain.retrieval.corpus import Corpus
from cotrain.store.formats import read_versioned, write_versioned

RECORD = "provenance.json"

# How E5 was trained, and how Search-R1 uses it.
QUERY_PREFIX = "query: "
PASSAGE_PREFIX = "passage: "
MAX_TOKENS = 256


def record_provenance(folder: Path, corpus: Corpus, encoder: str | None) -> None:
    write_versioned(folder / RECORD, "index", _describe(corpus, encoder))


def check_provenance(folder: Path, corpus: Corpus, encoder: str | None, remedy: str) -> None:
    recorded = read_versioned(folder / RECORD, "index")
    for name, value in _describe(corpus, encoder).items():
        if recorded.get(name) != value:
            raise UserError(
                f"{folder} does not match this search: it was built with the {name} "
                f"{recorded.get(name)!r}, and here that is {value!r}; {remedy}"
            )


def _describe(corpus: Corpus, encoder: str | None) -> dict[str, Any]:
    dense = {"prefixes": [QUERY_PREFIX, PASSAGE_PREFIX], "token limit": MAX_TOKENS}
    common = {"passage count": len(corpus), "corpus digest": corpus.digest, "encoder": encoder}
    return common | (dense if encoder else {})
