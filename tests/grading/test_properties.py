import random
import re
from fractions import Fraction

import pytest
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st

from cotrain.errors import UserError
from cotrain.grading import check_gold, final_answer, grade

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)
forms = st.sampled_from(
    ["<answer>{}</answer>", r"So $\boxed{{{}}}$.", "Work.\n#### {}", "The answer is {}.", "So {}."]
)
integers = st.integers(-(10**20), 10**20)
PIECES = [
    *("<answer>", "</answer>", "</think>", r"\boxed{", "####", "The answer is ", "final answer"),
    *(" or ", " not ", " eggs", " cm", " million", "wait", r"\frac", r"\text{", r"\approx"),
    *("1", "0", "18", ",000", "**", *"{}()[]$\\\n .,/-=^_%:ex<"),
]


@quick
@given(forms, integers, st.sampled_from(["{}", "{:,}", "{}.0", "{} eggs"]), integers)
def test_an_integer_matches_itself_and_no_other(form, value, notation, other):
    response = form.format(notation.format(value))
    assert grade(response, str(value)).correct
    assert grade(response, str(other)).correct == (value == other)


@quick
@given(forms, st.fractions(max_denominator=10**6), st.integers(1, 99))
def test_fractions_are_compared_exactly(form, value, digits):
    response = form.format(rf"\frac{{{value.numerator}}}{{{value.denominator}}}")
    assert grade(response, str(value)).correct
    assert not grade(response, str(value + Fraction(1, 10**digits))).correct


@quick
@given(forms, integers, integers, st.sampled_from([" or ", ", maybe ", ", or perhaps "]))
def test_a_hedge_matches_neither_side(form, first, second, joint):
    response = form.format(f"{first}{joint}{second}")
    for gold in (first, second):
        assert grade(response, str(gold)).correct == (first == second)


# Each shape gives another value when its first number changes.
SHAPES = [
    *("{0}", "-{0}.{1}", r"\frac{{{0}}}{{{1}}}", r"{0}\%", r"\${0}", r"{0} \text{{ kJ}}"),
    *(r"{0}^\circ", r"{0}\sqrt{{{1}}}", r"\frac{{{0}\pi}}{{{1}}}", r"\cos({0}^\circ)"),
    *("{0}{2} + {1}", "{2} + {0}", "{1} - e^{{-{0}{2}}}", r"\frac{{1}}{{{2} + {0}}}", "{0} + {1}i"),
    *("x = {0}", "y = {0}x + {1}", r"x \le {0}", "({0}, {1})", r"[{0}, \infty)", "{1}^{{{0}}}"),
    *("E_{{{0}}} + 1", "0.{1}{1}{1}{0}", "{0}:{1} pm", "{0} May 19{1}", "room {0} of the inn"),
]
MARKED = ["<answer>%s</answer>", r"So $\boxed{%s}$.", "The answer is %s."]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_answer_equals_itself_but_no_neighbour_and_no_pair(shape):
    rng = random.Random(shape)
    for form in MARKED:
        first, *rest = rng.randint(11, 58), rng.randint(11, 59), rng.choice(["at", "by", "pqr"])
        gold, other = shape.format(first, *rest), shape.format(first + 1, *rest)
        assert grade(form % gold, gold).correct, form % gold
        one, two = rng.sample([gold, other], 2)
        pairs = [form % f"{one}{joint}{two}" for joint in (" or ", " and ", ", ")]
        for response in (form % other, *pairs, f"{form % one} Or maybe {form % two}"):
            assert grade(response, gold).status in ("wrong", "no_answer"), (response, gold)


@quick
@given(st.lists(st.sampled_from(PIECES[6:]), min_size=1, max_size=12).map("".join) | st.text())
def test_any_gold_that_is_accepted_equals_itself(gold):
    try:
        check_gold(gold)
    except UserError:
        reject()
    assume(not re.fullmatch(r"[\s.…]*", gold))  # this is what a model copies from its instructions
    assert grade(f"<answer>{gold}</answer>", gold).correct


@settings(quick, max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.text(), st.booleans())
def test_any_text_gets_a_verdict(response, prose):
    result = grade(response, "18", prose=prose)
    assert result.status in ("right", "wrong", "no_answer")
    assert result.answer == final_answer(response, prose=prose)


# A quadratic step would take hours on any of these.
@pytest.mark.parametrize(
    "piece",
    [
        "9",
        "{",
        r"\boxed{",
        r"\boxed{1}",
        "<answer>",
        "#### 1 ",
        " ",
        "1,",
        "1 or ",
        "i=",
        "answer:",
    ],
)
def test_megabyte_responses_are_graded(piece):
    for form, size in [("{}", 10**6), ("<answer>{} or 1</answer>", 10**5), ("#### 1 or {}", 70)]:
        assert not grade(form.format(piece * (size // len(piece))), "18").correct


@pytest.mark.parametrize(
    "answer", ["1e999999999", "0" * 10**5 + "1" * 10**5, "{" * 10**5 + "}" * 10**5], ids=len
)
@pytest.mark.parametrize("form", [r"\boxed{{{}}}", "The answer is {}", "{}"])
def test_enormous_values_are_not_expanded(form, answer):
    assert grade(form.format(answer), "18").status in ("wrong", "no_answer")
