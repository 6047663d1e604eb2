import pytest

from cotrain.grading.short_answers import exact_match, f1, mentions


@pytest.mark.parametrize(
    ("answer", "gold", "score"),
    [
        ("no yes", "yes", 0),
        ("no yes", "no", 0),
        ("yes it is", "yes", 0),
        ("no", "No Exit", 0),
        ("Yes.", "yes", 1),
        ("No Exit play", "No Exit", 0.8),
    ],
)
def test_a_yes_or_no_earns_no_partial_credit(answer, gold, score):
    assert f1(answer, [gold]) == pytest.approx(score)


@pytest.mark.parametrize(
    ("answer", "gold", "equal"),
    [("!", "A", 0), ("!", "#", 0), ("the", "A", 0), ("", "A", 0), ("a.", "A", 1), ("#", "#", 1)],
)
def test_an_answer_without_words_matches_only_itself(answer, gold, equal):
    assert exact_match(answer, [gold]) == f1(answer, [gold]) == equal


@pytest.mark.parametrize(
    ("gold", "found"),
    [
        *((gold, True) for gold in ["1852", "1815", "Byron", "UK", "1200", "1,200", "Anglo"]),
        *((gold, False) for gold in ["200", "1", "185", "Byro"]),
    ],
)
def test_punctuation_ends_a_word_but_not_a_number(gold, found):
    text = "Byron’s Anglo-Irish heir (1815–1852) left 1,200 books to the U.K."
    assert mentions(text, [gold]) is found
