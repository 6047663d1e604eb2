import random
from string import ascii_uppercase as LETTERS

import pytest

from cotrain.core.grade import Grade
from cotrain.grading.choices import chosen, grade_choice

CITIES = ["Rome", "Paris", "Oslo", "St. Gallen", "Bern", "Riga", "Lima", "Baku", "Doha", "Suva"]


@pytest.mark.parametrize(
    "answer",
    [
        *["B", "(b)", "b", "B.", "B)", "[B]", "**B**", r"\text{B}", r"$\textbf{(B)}$", "option B"],
        *["B. Paris", "B (Paris)", "(B) paris", "B - Paris", "Paris", "paris.", r"\boxed{B}"],
        *["B, not C", "B because Rome is in Italy", "B. Paris is a city I like"],
    ],
)
def test_ways_to_name_a_choice(answer):
    assert chosen(answer, CITIES) == "B"


@pytest.mark.parametrize(
    "answer",
    [
        *["", "K", "2", "AB", "A or B", "A, B", "a, b", "B and C", "B/C", "(A) (B)", "not B"],
        *["B. Rome", "B (Rome)", "B. Paris or C. Oslo", "Paris or Rome", "B. Paris, Rome"],
        *["A city", "I do not know", "I'm unsure", "E. coli", "B since it fits, or maybe C"],
    ],
)
def test_answers_that_name_no_one_choice(answer):
    assert chosen(answer, CITIES) is None


@pytest.mark.parametrize(
    ("answer", "choices", "letter"),
    [
        ("A", ["B", "A", "O"], "A"),
        ("O", ["B", "A", "O"], "C"),
        ("A and B", ["x", "y", "A and B"], "C"),
        ("C. A and B", ["x", "y", "A and B"], "C"),
        ("A dog", ["A cat", "A dog"], "B"),
        ("Aa", ["AA", "Aa"], "B"),
        ("aa", ["AA", "Aa"], None),
        ("A. 1.5", ["1", "1.5"], None),
        (r"\dfrac{1}{2}", ["$1$", r"$\frac{1}{2}$"], "B"),
    ],
)
def test_choices_that_look_like_something_else(answer, choices, letter):
    assert chosen(answer, choices) == letter


@pytest.mark.parametrize(
    ("response", "letter"),
    [
        ("A guess that I like. <answer>B. Paris</answer>", "B"),
        (r"<answer>So it is \boxed{\text{(B)}}.</answer>", "B"),
        ("<answer>The answer is B</answer>", "B"),
        ("Not Rome.\n#### B", "B"),
        ("<think>The answer is A.</think>B", "B"),
        ("<answer>A</answer> Wait, a mistake. <answer>B</answer>", "B"),
        ("The answer is B. Option A is in Italy.", "B"),
        ("**Answer:** (b)", "B"),
        ("The correct answer is:\n\n**B. Paris**", "B"),
        ("The answer is A because it is in Italy.", "A"),
        ("The answer is I.", "I"),
        ("The answer is St. Gallen.", "D"),
        ("The answer is Paris, which lies in France.", "B"),
        ("Rome is too old. So B is correct.", "B"),
        ("I would choose option C.", "C"),
        ("B. Paris\nA city that I know.", "B"),
        ("The answer is B. I am sure the answer is right.", "B"),
        ("Final Answer: The final answer is B. I hope it is correct.", "B"),
        ("## Answer:\nSo the correct answer is (B) Paris.", "B"),
        ("Answer:\nAnswer: B<|im_end|>", "B"),
        ("A city is what I need.", None),
        ("The answer is a city.", None),
        ("Answer: A large city", None),
        ("Answer: I do not know.", None),
        ("The answer is not B.", None),
        ("The answer is B. Rome", None),
        ("The answer is B. Or maybe C.", None),
        ("The answer is A. The answer is B or C.", None),
        ("A. Rome\nB. Paris", None),
        ("<answer>A\nB\nC</answer>", None),
        ("<answer>A</answer> <answer>B</answer>", None),
        (r"\boxed{B} or C.", None),
        (r"It is not \boxed{B}.", None),
    ],
)
def test_responses(response, letter):
    assert grade_choice(response, "B", CITIES).answer == letter


def test_statuses():
    assert grade_choice("Answer: B", "B", CITIES) == Grade("right", "B")
    assert grade_choice("Answer: B", "A", CITIES) == Grade("wrong", "B")
    assert grade_choice("Answer: B", None, CITIES) == Grade("wrong", "B")
    assert grade_choice("Answer: B", "B", CITIES, prose=False) == Grade("no_answer", None)
    assert grade_choice("", None, CITIES) == Grade("no_answer", None)


def test_one_choice_is_found_and_two_never_are():
    rng = random.Random(0)
    texts = [*CITIES, "a red fox", "I and II", "12", "1.5", "-3", "$x + 1$", "None of these"]
    names = ["{0}", "({0})", "**{0}**", r"\text{{{0}}}", "option {0}", "{0}. {1}", "{1}"]
    frames = ["<answer>%s</answer>", r"So \boxed{%s}.", "The answer is %s.", "Answer: %s"]
    for _ in range(300):
        choices = rng.sample(texts, rng.randint(2, 10))
        one, other = rng.sample(range(len(choices)), 2)
        named, rival = (rng.choice(names).format(LETTERS[n], choices[n]) for n in (one, other))
        frame = f"A hard one, I think.\n{rng.choice(frames)}"
        assert grade_choice(frame % named, LETTERS[one], choices).correct, (frame % named, choices)
        for answer in (f"{named} or {rival}", f"{LETTERS[one]}. {choices[other]}"):
            assert grade_choice(frame % answer, None, choices).answer is None, (answer, choices)
