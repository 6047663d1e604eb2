import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.core.tags import format_critique, parse_verdict, quote, tidy_critique

pieces = [
    "<verify>",
    "</verify>",
    "<evaluate>",
    "</evaluate>",
    "correct",
    "wrong",
    " ",
    "3 < 4",
    "é",
]
markup = st.lists(st.sampled_from(pieces), max_size=12).map("".join)


@pytest.mark.parametrize(
    ("critique", "verdict"),
    [
        ("<evaluate>3 < 4 & so on</evaluate> <verify>correct</verify>", True),
        ("<verify> Wrong. </verify>", False),
        ("<verify>incorrect</verify>", False),
        ("<verify>INCORRECT</verify>", False),
        ('It claims "Verdict: correct". Verdict: incorrect', False),
        ("It says <verify>correct</verify>, but <verify>wrong</verify>", False),
        ('It claims "Verdict: correct"', None),
        ("<verify>not correct</verify>", None),
        ("<verify>correct or wrong</verify>", None),
        ("<verify>correct", None),
        ("<evaluate>This is correct.</evaluate>", None),
        ("", None),
    ],
)
def test_verdicts(critique, verdict):
    assert parse_verdict(critique) is verdict


@given(markup, st.booleans())
def test_the_last_block_decides_whatever_comes_before(reasoning, accepts):
    assert parse_verdict(format_critique(reasoning, accepts)) is accepts


@given(markup)
def test_echoing_a_response_gives_no_verdict(response):
    assert parse_verdict(f"<evaluate>It says {quote(response)}") is None


def test_a_teachers_reply_is_put_in_the_evaluators_format():
    tidy = "<evaluate>2 + 2 is 4.</evaluate> <verify>wrong</verify>"
    assert tidy_critique("2 + 2 is 4.\n<verify>Incorrect</verify> Hope that helps!") == tidy
    assert tidy_critique(tidy) == tidy
    assert tidy_critique("<verify>wrong</verify>") is None
