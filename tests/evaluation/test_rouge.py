"""ROUGE-1 against the library's own scorer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from cotrain.tasks.answers.metrics import rouge1

TEXTS = st.text("ab A1,.é", max_size=20)


@given(TEXTS, TEXTS)
def test_it_equals_the_librarys(target, text):
    assert rouge1(target, text) == pytest.approx(
        RougeScorer(["rouge1"]).score(target, text)["rouge1"]
    )
