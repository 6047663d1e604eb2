import pytest

from cotrain.grading import Grade, final_answer, grade

GIVES_18 = [
    "18",
    "<answer>18</answer>",
    "<think> 9 + 9 = 18 </think> <answer> 18 </answer>",
    "<think><answer>17</answer></think><answer>18</answer>",
    "<answer>She makes $18 every day.</answer>",
    "<answer>The answer is 18, from 9 eggs</answer>",
    r"<answer>$\boxed{18}$</answer>",
    "<answer>43 - 25 = 18</answer>",
    "<answer>9 x 2 = 18 eggs</answer>",
    "<answer>x = 18</answer>",
    "<answer>18 eggs over 3 days</answer>",
    "<answer>\n18\n</answer>",
    "<answer>18",
    "<answer>18</answer> <answer>18.0</answer>",
    "I will use <answer></answer> tags. <answer>18</answer>",
    "<answer>17</answer> Wait, I made a mistake. <answer>18</answer>",
    "Since 3 < 4 and 5 > 2, <answer>18</answer>",
    r"\boxed{18}",
    r"\boxed 18",
    r"\boxed{\boxed{18}}",
    r"\boxed{\$18.00}",
    r"\boxed{\textbf{18}}",
    r"\boxed{18 \text{ eggs per day}}",
    r"\boxed{18^\circ}",
    r"She has \boxed{9} eggs left, so she makes \boxed{18} dollars.",
    r"First \boxed{9}. The final answer is \boxed{18}.",
    r"She has \boxed{9} eggs to sell at 2 each. The answer is 18.",
    r"\boxed{17}. No, that is wrong. The answer is 18.",
    r"\boxed{18}. The answer is correct.",
    r"That takes 1080 minutes, or \boxed{18} hours.",
    r"\boxed{18} hours, or 1080 minutes",
    r"It is 0.18, or \boxed{18\%}.",
    "9 * 2 = <<9*2=18>>18\n#### 18",
    "#### 18\nI hope that helps with all 3 parts.",
    "#### Step 1\nShe has 9 eggs.\n#### Step 2\nShe makes 18 dollars.",
    "#### 1. Count\nShe has 9 eggs.\n#### Final Answer\n18",
    "She makes $18 every day.",
    "She makes $18 in 3 days.",
    "In 3 days she collects 18 eggs.",
    "She collects 18 eggs in 3 days.",
    "On day 3, 18 birds left.",
    "She makes 18 a day.",
    "She makes 18 dollars (9 * 2).",
    "He is an 18-year-old.",
    "So 9 * $2 = $18.",
    "She gets **18** eggs and 3 hens.",
    "**18**",
    r"\boxed{18}. To verify the answer: 18 / 2 = 9.",
    r"\boxed{{18}}",
    "She walks 25 blocks - 7 = 18 blocks.",
    "\\boxed{18}\n\nOr, 9 + 9 gives the same.",
    r"So $2x = 36$, or $x = \boxed{18}$.",
    "She has:\n- 18 eggs",
    "It is twice 9, or 9 * 2 = 18.",
    "They float more often than not\n#### 18",
    "**Answer:** 18",
    "The answer is 18!",
    "The answer is 18, in total, so yes.",
    "The answer is 18, since 9 * 2 = 18",
    "The answer is 18 because 20 - 2 leaves that, unlike 19.",
    "The answer is 18 eggs over 3 days",
    "The answer is 18 (9 * 2).",
    "The answer is 9 eggs * 2 = 18.",
    "The answer is 18, not 19.",
    "The answer is not 19 but 18.",
    "The answer is 17. Actually, it is 18.",
    "The answer is 18. Check: 18 / 2 = 9.",
    "The answer is simple. She makes 18 dollars.",
    "The answer is:\n\\[\n18\n\\]",
    "Answer: She has 9 eggs.\nShe makes 18 dollars.",
    "Answer: 16 - 7 = 9 eggs.\n9 * 2 = 18 dollars.",
    "Since 3 < 4, she makes 18.",
]

DOES_NOT_GIVE_18 = [
    *(
        form.format(miss)
        for miss in ["180", "-18", "−18", "18.01", "1.8", "118", "1,018", "18,000", "18/5", "18x"]
        for form in ["<answer>{}</answer>", r"\boxed{{{}}}", "#### {}", "The answer is {}."]
    ),
    "<answer>18 or 19</answer>",
    "<answer>17, 18</answer>",
    "<answer>17 18</answer>",
    "<answer>17\n18</answer>",
    "<answer>x = 17, x = 18</answer>",
    "<answer>17 = 18</answer>",
    "<answer>18 or more</answer>",
    "<answer>not 18</answer>",
    "<answer>less than 18</answer>",
    "<answer>x < 18</answer>",
    "<answer>18 squared</answer>",
    "<answer>18!</answer>",
    "<answer>18 million</answer>",
    "<answer>43 - 25</answer>",
    "<answer>36 / 2</answer>",
    "<answer>2 * (4 + 5)</answer>",
    r"\boxed{\frac{36}{2}}",
    r"\boxed{18\pi}",
    r"\boxed{18 \pm 1}",
    "The answer is not 18",
    "The answer isn't 18.",
    "It cannot be 18.",
    r"The answer is not \boxed{18}.",
    "The answer is 18 or more.",
    "The answer is 18 plus 1.",
    "The answer is negative 18.",
    "The answer is 18 million.",
    "The answer is 18. Actually, it is 19.",
    "<think>It is 18.</think> I do not know.",
    "She has 18 eggs, so she makes 36 dollars.",
    "#### Step 18",
    "The answer is 18 and a half.",
    "The answer is 18 thirds.",
    "It takes 2 hours 18 minutes.",
]

HEDGES = [
    "<answer>{} or {}</answer>",
    "<answer>either {} or {}</answer>",
    "<answer>{} eggs or {} eggs</answer>",
    "<answer>{}</answer><answer>{}</answer>",
    "<answer>{}</answer> Here is one more. <answer>{}</answer>",
    r"<answer>{}</answer> \boxed{{{}}}",
    r"<answer>\boxed{{{}}} or \boxed{{{}}}</answer>",
    "<answer>{}</answer> or maybe {}",
    r"\boxed{{{}}} or \boxed{{{}}}",
    r"$\boxed{{{}}}$, $\boxed{{{}}}$",
    "\\boxed{{{}}}\n\\boxed{{{}}}",
    r"\boxed{{{} \text{{ or }} {}}}",
    r"\boxed{{{}}} or {}",
    r"{} or \boxed{{{}}}",
    r"It is \boxed{{{}}}. Alternatively, it could be \boxed{{{}}}.",
    r"\boxed{{{}}}. The answer is {}.",
    "#### {}\n#### {}",
    "#### {} or {}",
    "<answer>{} eggs, {} eggs</answer>",
    "So 2 * 9 = {} or 2 * 10 = {}.",
    "The answer is {} or {}",
    "The answer is {} (or {}).",
    "The answer is ${} or ${}.",
    "The answer is **{}** or **{}**.",
    "The answer is {}, {}.",
    "The answer is {}-{}.",
    "The answer is {}. Or maybe {}.",
    "The answer is {}, but it could also be {}.",
    "The answer is {}. The answer is {}.",
    "either {} or {}",
    "between {} and {}",
    "It takes {} to {} days.",
    "{}, maybe {}",
    "It is {} dollars, or perhaps {} dollars.",
]

EQUAL = [
    ("51.0", "51"),
    ("$29.00", "29"),
    ("$70,000", "70000"),
    ("1000", "1,000"),
    (r"1{,}000", "1000"),
    (r"10\,080", r"10,\!080"),
    ("7", "007"),
    ("−5", "-5"),
    ("-$5", "-5"),
    ("1 1/4", "5/4"),
    (r"1\frac{1}{4}", "1.25"),
    (r"\dfrac{2}{4}", r"\frac12"),
    (r"\frac{-1}{2}", "-.5"),
    (r"0.1\overline{6}", "1/6"),
    (r"1.5 \times 10^{3}", "1500"),
    (r"5 \text{ million}", "5000000"),
    (r"10\%", "10"),
    ("10", r"10\%"),
    ("10 percent", r"10\%"),
    ("5", r"5\text{ cm}"),
    ("15 square centimeters", r"15\mbox{ cm}^2"),
    ("60 km/h", "60"),
    ("$15/hour", "15"),
    ("52_{8}", "52_8"),
    ("5", "x=5"),
    ("2 hours 30 minutes", "2 hours 30 minutes"),
    (r"\frac{1}{3} \approx 0.33", "1/3"),
    ("evelyn", r"\text{Evelyn}"),
    ("Yes", "yes"),
    ("(B)", "B"),
    ("C", r"\text{(C)}"),
    ("New York", "new york"),
    (r"(3, \pi/2)", r"\left( 3, \frac{\pi}{2} \right)"),
    (r"\frac{1}{\sqrt{3}}", r"\frac{\sqrt{3}}{3}"),
    ("2√5", r"2\sqrt{5}"),
    ("2*sqrt(5)", r"2\sqrt{5}"),
    (r"2\sqrt{5} \text{ cm}", r"2\sqrt{5}"),
    (r"0.5\pi", r"\frac{\pi}{2}"),
    ("-q + p", "p - q"),
    ("(x + 1)^2", "x^2 + 2x + 1"),
    (r"\frac{\cos x}{\sin x}", r"\cot x"),
    ("7i - 2", "-2 + 7i"),
    ("y = 3 + 2x", "y = 2x + 3"),
    ("-2 and 1", "1,-2"),
    ("x = 1 or x = -2", "1,-2"),
    (r"1 + \sqrt{19}, 1 - \sqrt{19}", r"1 \pm \sqrt{19}"),
    ("x > 5", r"(5,\infty)"),
    ("[-2, 7]", r"x \in [-2,7]"),
    (r"2^{-99}", r"\frac{1}{2^{99}}"),
]

UNEQUAL = [
    ("2 2/3", "2"),
    ("2", "2 2/3"),
    ("0.333333333", "1/3"),
    ("3.14159265358979", r"\pi"),
    ("3", r"\left( 3, \frac{\pi}{2} \right)"),
    (r"\frac{1}{2^{98}}", r"\frac{1}{2^{99}}"),
    (r"\frac{\pi}{2^{98}}", r"\frac{\pi}{2^{99}}"),
    (r"(1, \frac{1}{2^{98}})", r"(1, \frac{1}{2^{99}})"),
    ("0.0000001", "0.0000002"),
    ("9007199254740993", "9007199254740992"),
    (r"5 \text{ million}", "5"),
    (r"5\text{ m}", r"5\text{ cm}"),
    (r"10\%", "0.1"),
    ("0.1", r"10\%"),
    ("52_9", "52_8"),
    ("2", "2k"),
    ("5 m or 5 cm", "5 cm"),
    ("y = 5", "x=5"),
    ("AN", "NA"),
    ("B or C", "B"),
    ("(B) or (C)", "B"),
    ("(4, 2)", "(2,4)"),
    ("2 or 4", "(2,4)"),
    ("(3, 4)", "(3,4]"),
    ("1", "1,-2"),
    ("1, -2, 3", "1,-2"),
    (r"\pi \text{ or } 2\pi", r"\pi"),
    (r"\pi, 2\pi", r"\pi"),
    (r"\pi + )", r"\pi"),
    ("1/0", "0"),
]


@pytest.mark.parametrize("response", GIVES_18)
def test_accepts(response):
    result = grade(response, "18")
    assert result.correct, result


@pytest.mark.parametrize("response", DOES_NOT_GIVE_18)
def test_rejects(response):
    result = grade(response, "18")
    assert result.status in ("wrong", "no_answer"), result


@pytest.mark.parametrize("hedge", HEDGES)
@pytest.mark.parametrize("gold", ["18", "19", "20"])
def test_a_hedge_earns_nothing(hedge, gold):
    result = grade(hedge.format(18, 20), gold)
    assert result.status == "wrong", result


@pytest.mark.parametrize(("answer", "gold"), EQUAL)
@pytest.mark.parametrize("form", ["<answer>{}</answer>", r"\boxed{{{}}}", "The answer is {}."])
def test_equal_answers(form, answer, gold):
    result = grade(form.format(answer), gold)
    assert result.correct, result


@pytest.mark.parametrize(("answer", "gold"), UNEQUAL)
@pytest.mark.parametrize("form", [r"\boxed{{{}}}", "The answer is {}."])
def test_unequal_answers(form, answer, gold):
    result = grade(form.format(answer), gold)
    assert result.status == "wrong", result


@pytest.mark.parametrize(
    ("response", "gold"),
    [
        (r"So the probability is $\frac{3}{4}$.", "0.75"),
        (r"The side has length \(2\sqrt{3}\) cm.", r"\sqrt{12}"),
        ("They meet at (3, -4).", "(3,-4)"),
        (r"The roots are $\boxed{1}$ and $\boxed{-2}$.", "-2, 1"),
        (r"\boxed{1\frac{1}{4}}, or \boxed{\frac{5}{4}}", "1.25"),
        ("The answer is Evelyn, because she is fastest.", "Evelyn"),
        ("<answer>Apollo 11</answer>", "Apollo 11"),
        ("She is fastest.\n#### Evelyn", "Evelyn"),
        ("Yes.", "yes"),
    ],
)
def test_other_kinds_of_answer(response, gold):
    result = grade(response, gold)
    assert result.correct, result


@pytest.mark.parametrize("response", ["", ":", ".", ",", "Thought process:", r"\boxed{}", "####"])
def test_no_answer(response):
    assert grade(response, "18") == Grade("no_answer", None)


@pytest.mark.parametrize("response", ["The answer is 18", "So 18", "<answer>18", r"\boxed{18"])
def test_without_prose_an_unmarked_answer_does_not_count(response):
    assert grade(response, "18", prose=False).status == "no_answer"


@pytest.mark.parametrize("marked", ["<answer>18</answer>", r"\boxed{18}", "#### 18\n"])
def test_without_prose_a_marked_answer_counts(marked):
    assert grade(f"{marked} Then 4 + ", "18", prose=False) == Grade("right", "18")


def test_a_hedge_is_reported_whole():
    assert final_answer(r"\boxed{18} or \boxed{19}") == "18 or 19"


@pytest.mark.parametrize(
    ("response", "gold"), [(r"\boxed{B} or C", "B"), (r"$\boxed{\pi}$ or $2\pi$", r"\pi")]
)
def test_a_rival_outside_the_box_is_a_hedge(response, gold):
    assert grade(response, gold).status == "wrong"
