"""From queries to corpus rows, whatever kind of index ranks them."""

from collections.abc import Sequence
from typing import Protocol

from cotrain.core.passages import Passage, Query
from cotrain.retrieval.corpus import Corpus
from cotrain.retrieval.documents import Document, as_passage, well_formed

# More than E5's 256 tokens, so only a query that has run away is cut.
QUERY_CHARACTERS = 2000

Hit = tuple[int, float]  # a position in the corpus, and its score


class Index(Protocol):
    def rank(self, queries: Sequence[Query]) -> list[list[Hit]]:
        """Return up to `count` hits for each query: by falling score, and then by position."""
        ...


class Searcher:
    def __init__(self, corpus: Corpus, index: Index) -> None:
        self.corpus = corpus
        self._index = index

    def search(self, queries: Sequence[Query]) -> list[list[Passage]]:
        return [[as_passage(document) for document, _ in found] for found in self.scored(queries)]

    def scored(self, queries: Sequence[Query]) -> list[list[tuple[Document, float]]]:
        asked = worth_asking(queries)
        ranked = self._index.rank(list(asked.values())) if asked else []
        documents = iter(self.corpus.documents([at for hits in ranked for at, _ in hits]))
        found = {
            number: [(next(documents), score) for _, score in hits]
            for number, hits in zip(asked, ranked, strict=True)
        }
        return [found.get(number, []) for number in range(len(queries))]


def worth_asking(queries: Sequence[Query]) -> dict[int, Query]:
    """Return the cleaned queries by their place. A blank one finds nothing, with any index."""
    return {
        number: Query(text, query.count)
        for number, query in enumerate(queries)
        if query.count > 0 and (text := well_formed(query.text.strip()[:QUERY_CHARACTERS]))
    }
