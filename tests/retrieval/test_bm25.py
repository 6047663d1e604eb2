from math import log

import pytest
import regex

from cotrain.core.passages import Passage, Query
from cotrain.retrieval import bm25

PASSAGES = ['"Ka"\nka do', '"Do"\nmi', '"An"\nlu lu lu', '"Do"\nmi', '"Zoë"\nB-52, ﬁne']


@pytest.fixture
def search(retriever, write_corpus, tmp_path):
    with retriever(corpus=write_corpus(tmp_path / "c.jsonl", PASSAGES), method="bm25") as opened:
        yield opened


def test_scores_follow_the_formula(search):
    def score(holders, occurrences, length):  # 5 passages, of 3 words on average
        idf = log(1 + (5 - holders + 0.5) / (holders + 0.5))
        return idf * occurrences / (occurrences + 1.5 * (0.25 + 0.75 * length / 3))

    (found,) = search.scored([Query("ka do", 5)])
    assert [document["id"] for document, _ in found] == ["p0", "p1", "p3"]
    expected = [score(1, 2, 3) + score(3, 1, 3), score(3, 1, 2), score(3, 1, 2)]
    assert [value for _, value in found] == pytest.approx(expected)


def test_each_query_has_its_own_count_and_ties_go_by_corpus_order(search):
    found = search.search([Query("mi", 1), Query(" ", 3), Query("do", 2), Query("mi", 0)])
    assert [[passage.id for passage in hits] for hits in found] == [["p1"], [], ["p1", "p3"], []]
    assert found[0] == [Passage("p1", "Do", "mi")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("an", ["p2"]), ("AN?", ["p2"]), ("b", ["p4"]), ("ZOE\u0308", ["p4"]), ("fine", ["p4"])],
)
def test_short_words_and_other_spellings_are_found(search, ids, text, expected):
    assert ids(search, text, 5) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("मेरी किताब।", ["मेरी", "किताब"]),
        ("தமிழ் மொழி", ["தமிழ்", "மொழி"]),
        ("كَتَبَ", ["كَتَبَ"]),
        ("a_b 1\ufe0f", ["a", "b", "1"]),
        ("กินปลา", ["ก", "นปลา"]),
    ],
)
def test_marks_stay_in_their_word_where_words_have_spaces(text, words):
    assert bm25.terms(text) == words


def test_queries_are_split_as_the_passages_of_their_index_were(tmp_path, monkeypatch):
    def found(folder):
        (hits,) = bm25.Bm25Index(tmp_path / folder).rank([Query("दिन", 3)])
        return [position for position, _ in hits]

    texts = ["दिन", "दान", "घर"]
    bm25.build_bm25(texts, tmp_path / "whole")
    with monkeypatch.context() as earlier:
        earlier.setattr(bm25, "terms", regex.compile(r"\p{L}+").findall)
        bm25.build_bm25(texts, tmp_path / "split")
    (tmp_path / "split" / bm25.WORDS_FILE).unlink()
    assert (found("whole"), found("split")) == ([0], [0, 1])


def test_odd_queries_find_only_what_shares_a_word(search, ids):
    for text in ["", "\n", "?!", "unknown", "\ud800", "\x00", "x" * 100_000]:
        assert ids(search, text, 3) == []
    assert ids(search, "\udc00lu\ud800", 3) == ["p2"]
    assert search.search([]) == []
