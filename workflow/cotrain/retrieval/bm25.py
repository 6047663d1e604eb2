"""Search by words, with Lucene's variant of BM25."""

import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import bm25s
import numpy as np
import regex

from cotrain.core.passages import Query
from cotrain.errors import UserError
from cotrain.retrieval.searcher import Hit
from cotrain.store.atomic import atomic
from cotrain.store.formats import read_versioned, write_versioned

# An index records its pattern, since queries must be split as its passages were.
WORDS_FILE = "words.json"
# Combining marks, such as Hindi's vowel signs, belong to their word. They still split the scripts
# that have no spaces, such as Thai, or a whole clause would be one word.
_WORD = regex.compile(r"(?V1)[\p{L}\p{N}][\p{L}\p{N}[\p{M}--\p{Line_Break=SA}--\p{VS}]]*")
_UNRECORDED_WORD = r"[\p{L}\p{N}]+"  # of an index without that file


def terms(text: str, word: regex.Pattern[str] = _WORD) -> list[str]:
    """Split text into terms. A stop list would drop names such as "An", and saves little."""
    return word.findall(unicodedata.normalize("NFKC", text).casefold())


class _TermIds:
    """Every passage's terms in one array. The lists that bm25s expects take twice the memory."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.vocabulary: dict[str, int] = {}
        self._ids, self._ends = array("i"), array("q", [0])
        for text in texts:
            self._ids.extend(
                self.vocabulary.setdefault(t, len(self.vocabulary)) for t in terms(text)
            )
            self._ends.append(len(self._ids))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[list[int]]:
        return (self._ids[start:end].tolist() for start, end in pairwise(self._ends))


def build_bm25(texts: Iterable[str], folder: Path) -> None:
    ids = _TermIds(texts)
    if not ids.vocabulary:
        raise UserError("retrieval.corpus: its passages hold no words")
    model = bm25s.BM25(k1=1.5, b=0.75, method="lucene", csc_backend="scipy")
    tokenized = bm25s.tokenization.Tokenized(ids, ids.vocabulary)
    model.index(tokenized, create_empty_token=False, show_progress=False)
    with atomic(folder) as scratch:
        model.save(scratch, show_progress=False)
        write_versioned(scratch / WORDS_FILE, "index", {"pattern": _WORD.pattern})


class Bm25Index:
    def __init__(self, folder: Path) -> None:
        self._model = bm25s.BM25.load(folder, mmap=True, show_progress=False)
        record = folder / WORDS_FILE
        pattern = (
            read_versioned(record, "index")["pattern"] if record.exists() else _UNRECORDED_WORD
        )
        self._word = regex.compile(pattern)

    def rank(self, queries: Sequence[Query]) -> list[list[Hit]]:
        return [self._best(query) for query in queries]

    def _best(self, query: Query) -> list[Hit]:
        """Rank hits. `BM25.retrieve` would add unrelated passages, and order ties by chance."""
        words = terms(query.text, self._word)
        scores = self._model.get_scores_from_ids(self._model.get_tokens_ids(words))
        positions = np.flatnonzero(scores)
        if len(positions) > query.count:
            least = np.partition(scores[positions], -query.count)[-query.count]
            positions = positions[scores[positions] >= least]
        best = positions[np.argsort(-scores[positions], kind="stable")[: query.count]]
        return list(zip(best.tolist(), scores[best].tolist(), strict=True))
