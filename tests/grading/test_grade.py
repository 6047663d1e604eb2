import pytest

from cotrain.core.grade import Grade
from cotrain.grading import final_answer, grade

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
    "<answer>43 - 25</answer>",
    "<answer>36 / 2</answer>",
    "<answer>2 * (4 + 5)</answer>",
    r"\boxed{\frac{36}{2}}",
    r"\boxed{\sqrt{324}}",
    r"\boxed{3(6)}",
    r"\boxed{p + q = 18}",
    r"\boxed{a^2 + b^2 = 18}",
    r"\boxed{h(3, 5) = 18}",
    r"\boxed{\angle PQR = 18^\circ}",
    r"\boxed{\text{Total} = 18}",
    "<answer>18 DVDs</answer>",
    "So she has 6x3=18 eggs.",
    "So 18 are in world A or B.",
    "So 18 are not in teams A, B, or C.",
    "It is 18.<|eot_id|>",
    "#### 18</s>",
    "The answer is 18<｜end▁of▁sentence｜>",
    "Final Answer: The final answer is $18$. I hope it is correct.",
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
    "<answer>2x = 18</answer>",
    "<answer>none or 18</answer>",
    "The answer is 18 or none.",
    "The answer is none or 18.",
    r"\boxed{18xyz}",
    r"\boxed{18 \, lwh}",
    r"\boxed{bad + 18}",
    r"\boxed{\frac{1}{ace + 18}}",
    r"\boxed{10(8)}",
    r"\boxed{(10)(8)}",
    r"\boxed{10 \; 8^1}",
    r"\boxed{m = j \text{ or } m = 18}",
    "The answer is m = j or m = 18.",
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
    "<answer>{} oder {}</answer>",
    r"\boxed{{x = {} \quad x = {}}}",
    r"\boxed{{x = {} \lor x = {}}}",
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
    ("3^4", "81"),
    (r"\binom{6}{2}", "15"),
    (r"20\%", "0.2"),
    ("1/5", r"20\%"),
    ("0.5", r"0.5\%"),
    ("40 dollars", r"\$40"),
    (r"\frac{1}{7}", "0.142857143"),
    (r"\sqrt{2}", "1.41421356"),
    ("3.3", "3.3000000000000003"),
    (r"\frac{1}{2}xyz", r"\frac{zyx}{2}"),
    (r"2(7) + \sqrt{5}", r"14 + \sqrt{5}"),
    (r"(2\frac{1}{2}, 1)", "(2.5, 1)"),
    ("at + v", "v + at"),
    ("-by + 3x", "3x - by"),
    ("1 - e^{-at}", "-e^{-at} + 1"),
    (r"6 \text{ kV}", "6"),
    ("6 volts", r"6\,\mathrm{V}"),
    ("650", r"650 \text{ nm}"),
    (r"47\,\text{k}\Omega", "47"),
    (r"2\,\mu\mathrm{F}", "2"),
    (r"3\,\mathrm{m\,s^{-2}}", "3 m/s^2"),
    (r"8 \text{ N} \cdot \text{m}", "8"),
    (r"30 \text{ sq. ft.}", "30"),
    (r"7\textnormal{ kg}", "7"),
    (r"\sin 30^\circ", r"\frac12"),
    (r"\sin(50^\circ)", r"\cos 40^\circ"),
    ("150, 30", r"30^\circ, 150^\circ"),
    ("20", "20°C"),
    ("9", "9 (plums)"),
    ("6:45 p.m.", "6:45 PM"),
    ("9 March 1801", "9 march 1801"),
    ("[1, 4)", r"\{x \mid 1 \le x < 4\}"),
    ("x < 2 or x > 4", r"(-\infty, 2) \cup (4, \infty)"),
    (r"(4, \infty) \cup (-\infty, 2)", r"x < 2 \text{ or } x > 4"),
    ("f(x) = x or f(x) = -x", "f(x) = -x, f(x) = x"),
    ("(1, 2)", "x = 1, y = 2"),
    ("2, 1", r"\{1, 2\}"),
    ("E_3 - E_0", "-E_0 + E_3"),
    (r"v_{\max} = 3b", r"v_{\max} = b \cdot 3"),
    (r"\frac\pi 6", r"\pi/6"),
    ("3.0 + -2.0i", "3 - 2i"),
    (r"\frac{1}{i}", "-i"),
    ("Sin", "sin"),
    (r"\frac{1}{2}\text{ V}", "0.5"),
    ("(1/7, 2)", "(0.142857143, 2)"),
    ("2, 5", "x_1 = 5, x_2 = 2"),
    (r"(-\infty, 2) \cup (4, \infty)", r"\{y \mid y < 2 \text{ or } y > 4\}"),
    ("] ) >", "])>"),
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
    (r"0.5\%", "1/2"),
    (r"0.5\%", "0.5"),
    ("1/2", r"0.5\%"),
    ("40 cents", r"\$40"),
    (r"\$40", "40 cents"),
    ("0.666666667", "0.6666666667"),
    ("2/3", "0.667"),
    ("0.70000000000000008", "0.70000000000000007"),
    ("5", "5xyz"),
    ("x^2 - 3", "x^2 - 3abc"),
    (r"\pi r^2", r"\pi r^2 h"),
    (r"2(7) + \sqrt{5}", r"9 + \sqrt{5}"),
    (r"6 \text{ mV}", r"6 \text{ kV}"),
    ("20°F", "20°C"),
    (r"\sin 50", r"\sin 50^\circ"),
    ("I^2 R", "I R"),
    ("I_1 + 1", "I_2 + 1"),
    ("y' + 1", "y + 1"),
    (r"\gamma + 1", "1"),
    ("7", "x + y = 7"),
    ("24", "(8 - 2) * 4 = 24"),
    ("6:45 pm", "6:45 a.m."),
    ("2021-03-04", "2021-04-03"),
    ("1:3:2", "1:2:3"),
    ("9 May 1801", "9 March 1801"),
    ("1801", "9 March 1801"),
    ("x = 2, y = 1", "x = 1, y = 2"),
    ("2, 1", "x = 1, y = 2"),
    ("x < 2 or x < 4", r"(-\infty, 4)"),
    ("x < 2 or y > 4", r"(-\infty, 2) \cup (4, \infty)"),
    ("f(x) = x or f(x) = -x", "f(x) = -x"),
    ("(A) and (C)", "(A)"),
    ("A, C", "A"),
    ("oak, elm", "oak"),
    ("oak (elm)", "oak"),
    ("] )", ") ]"),
    ("1, 2, 2", "1, 1, 2"),
    ("z^2 = -3", "z^2 = -5"),
    (r"\frac{1}{2}", r"\frac{1}{2} kA^2"),
    (r"\frac{5}{2}", r"\frac{5}{2} nRT"),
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
        (r"\boxed{y = 2, x = 1}", "(1, 2)"),
        ("I sorted 6 words. The answer is ant bee cat dog eel fox.", "ant bee cat dog eel fox"),
        ("The answer is Evelyn. She ran 5 miles.", "Evelyn"),
        ("Final Answer: The final answer is Evelyn.", "Evelyn"),
        ("The bus leaves at 3:30.", "3:30"),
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
    ("response", "gold"),
    [
        (r"\boxed{B} or C", "B"),
        (r"$\boxed{\pi}$ or $2\pi$", r"\pi"),
        (r"$2\pi$ or $\boxed{\pi}$", r"\pi"),
        (r"\boxed{yes}, or no", "yes"),
        ("The answer is oak. Or maybe elm.", "oak"),
    ],
)
def test_a_rival_outside_the_marker_is_a_hedge(response, gold):
    assert grade(response, gold).status == "wrong"


def test_a_long_statement_beats_an_earlier_number():
    assert grade("I sorted 6 words. The answer is ant bee cat dog eel fox.", "6").status == "wrong"


def test_the_final_answer_has_no_currency_sign():
    assert final_answer("She makes $18.") == grade("She makes $18.", "18").answer == "18"


@pytest.mark.parametrize(
    ("question", "gold", "copies", "solved"),
    [
        ("What is 91 - 17?", "74", ["91 - 17", "-17 + 91", "(91-17) + 0"], ["91 - 17 = 74"]),
        ("What is 91 minus 17?", "74", ["91 - 17"], ["74.0"]),
        (r"Compute $3^{5}$.", "243", ["3^5", r"1 \cdot 3^5"], ["243", "3^5 or 243"]),
        (r"Find $84 \div 4$.", "21", [r"\frac{84}{4}", "84/4"], ["x = 21"]),
        (
            "Factor y^2 - 9.",
            "(y-3)(y+3)",
            ["y^2 - 9", "-9 + y^2", "y^2 - 9 + y - y + 3 - 3"],
            ["(y+3)(y-3)"],
        ),
        ("Expand $(a+b)^2$.", "a^2+2ab+b^2", ["(b+a)^2"], ["b^2 + a^2 + 2ab"]),
        (r"Simplify \(\sqrt{12}\).", r"2\sqrt{3}", [r"\sqrt{12}"], [r"\sqrt{3} \cdot 2"]),
        (r"Rationalise $1/\sqrt{5}$.", r"\sqrt{5}/5", [r"\frac{1}{\sqrt5}"], [r"\frac15\sqrt5"]),
        ("Write 0.35 as a fraction.", "7/20", ["0.35"], [r"\frac{7}{20}"]),
        ("Solve 2x - y = 6 for y.", "y = 2x - 6", ["2x - y = 6"], ["y = 2(x - 3)"]),
        ("Let f(x) = x + 4. Find f(x)^2.", "x^2 + 8x + 16", [], ["(x + 4)^2"]),
        ("A square has a side of 5 cm. How high is it?", "5 cm", [], ["5", "h = 5.0"]),
    ],
)
def test_repeating_the_question_earns_nothing(question, gold, copies, solved):
    for answer in [*copies, *solved]:
        response = f"<answer>{answer}</answer>"
        assert grade(response, gold).correct, answer
        assert grade(response, gold, question=question).correct == (answer in solved), answer
