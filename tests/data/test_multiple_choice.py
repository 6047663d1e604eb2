import pytest

from cotrain.data.sources import problem_row
from cotrain.errors import UserError

PETS = ["cat", "dog", "eel"]
ARC = {"text": PETS, "label": ["A", "B", "C"]}
NESTED = [{"text": text, "label": label} for text, label in zip(PETS, "ABC", strict=True)]


def asked(answers, choices=PETS, column="options"):
    return [{"question": f"q{n}", column: choices, "answer": a} for n, a in enumerate(answers)]


@pytest.mark.parametrize(
    "content",
    [
        [{"question": "Barks?", "choices": PETS, "answer": "B", "gold": "dog", "label": "pets"}],
        [{"question": "Barks?", "options": PETS, "answer": "B", "answer_index": 1}],
        [{"question": "Barks?", "options": PETS, "answer_index": 1}],
        [{"question": "Barks?", "choices": ARC, "answerKey": "B"}],
        [{"question_stem": "Barks?", "choices": ARC | {"label": list("123")}, "answerKey": "2"}],
        [{"question": {"stem": "Barks?", "choices": NESTED}, "answerKey": "B"}],
        [{"question": "Barks?", "options": dict(zip("ABC", PETS, strict=True)), "answer": "dog"}],
        [{"question": "Barks?", "options": ["A)cat", "B)dog", "C)eel"], "correct": "B"}],
        "Question,A,B,C,D,Answer\nBarks?,cat,dog,eel,,b\n",
        "question,a,b,c,answer\nBarks?,cat,dog,eel,B. dog\n",
        "question;Option A;Option B;Option C;answer\nBarks?;cat;dog;eel;Dog\n",
        "question,choice1,choice2,choice3,label\nBarks?,cat,dog,eel,(B)\n",
        "question,subject,choices,answer\nBarks?,pets,['cat' 'dog' 'eel'],B\n",
        'question,options,answer\nBarks?,"[""cat"", ""dog"", ""eel""]",B\n',
        f'question,choices,answerKey\nBarks?,"{ARC}",B\n',
        "question,choices,answerKey\nBarks?,\"{'text': array(['cat', 'dog',\n 'eel'], "
        "dtype=object), 'label': array(['1', '2', '3'], dtype=object)}\",2\n",
    ],
)
def test_layouts_give_the_same_problem(read_rows, content):
    [problem] = read_rows(content)
    assert problem.question == "Barks?\nA. cat\nB. dog\nC. eel"
    assert (problem.choices, problem.answer) == (tuple(PETS), "B")
    assert read_rows(content, need_answers=False, layout=None) == [problem]
    assert read_rows([problem_row(problem)]) == [problem]


def test_gpqa_is_shuffled_without_regard_to_the_answer(read_rows):
    header = "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Explanation\n"
    cats, dogs = (
        read_rows(header + "".join(f"q{n},{order},Why.\n" for n in range(20)))
        for order in ("cat,dog,eel", "dog,eel,cat")
    )
    assert {p.answer for p in cats} == set("ABC")
    assert {(p.choices["ABC".index(p.answer)], p.solution) for p in cats} == {("cat", "Why.")}
    assert [(p.id, p.question) for p in cats] == [(p.id, p.question) for p in dogs]


@pytest.mark.parametrize(
    ("rows", "letters"),
    [
        (asked([1, 0]), "BA"),
        (asked([1, 3]), "AC"),
        (asked([1, 3], column="choices"), "AC"),
        (asked(["1.0", "0.0"]), "BA"),
        (asked([2, 8], ["8", "2", "5"]), "BA"),
        (asked([2, 0], ["8", "2", "5"]), "CA"),
        (asked(["A", "C"], ["B", "A", "O"]), "AC"),
        (asked(["A", "O"], ["B", "A", "O"]), "BC"),
        (asked(["C", "cat"]), "CA"),
        (asked(["cafe\u0301"], ["tea", "caf\xe9"]), "B"),
        (asked(["Aa"], ["AA", "Aa", "aa"]), "B"),
        (asked(["A"], ["cat", "dog", "dog"]), "A"),
    ],
)
def test_the_whole_column_settles_what_an_answer_means(read_rows, rows, letters):
    assert "".join(problem.answer for problem in read_rows(rows)) == letters


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (asked([1, 2], column="choices"), "line 1: .* could mean"),
        ([asked("A")[0] | {"target": "B"}], "'answer' means A, but 'target' means B"),
        (asked([1, 2]), r"line 1: .* B \(counting from 0\) or A \(counting from 1\)"),
        ("question,choices,answer\nq,['x' 'y'],1\n", "line 2: .* could mean"),
        (asked([2, 1], ["2", "1", "7"], "choices"), "line 1: .* A .as a choice's text. or C"),
        (asked(["A", "B"], ["B", "A"]), "line 1: .* could mean"),
        (asked([0, 0, 1, 3]), "line 4: .* not written like the other"),
        (asked(["A", "B", 0]), "line 3: .* not written like the other"),
        (asked(["A", "D"]), "line 2: .* none of the 3 choices"),
        (asked([0, -1]), "line 2: .* none of the 3 choices"),
        (asked(["B. cat"]), "row 1: .* none of the 3 choices"),
        (asked(["A", None]), "line 2: the answer in 'answer' is empty"),
        (asked(["B"], ["cat", "dog", "dog"]), "row 1: the right choice, 'dog', is listed twice"),
        (asked(["A"], ["cat"]), "row 1: .* 2 to 26 choices, but has 1"),
        (asked(["A"], ["cat", "", "eel"]), "row 1: choice B is empty"),
        (asked(["A"], "cat, dog"), "row 1: 'options' must hold a list"),
        (asked(["A"], r'["\frac12", "1"]'), "row 1: .* single backslashes"),
        (asked(["A"], ARC | {"label": list("AAB")}), "row 1: .* one label"),
        ([asked("A")[0] | {"answer_index": 1}], "'answer' means A, but 'answer_index' means B"),
        ("question,A,B,D,answer\nq,x,y,z,A\n", "missing between 'B' and 'D'"),
        (
            "question,Correct Answer,Incorrect Answer 1\nq,,x\n",
            "line 2: .* right choice is missing",
        ),
        ("question,A,B\nq,x,y\n", "no answer column"),
    ],
)
def test_refusals(read_rows, content, message):
    with pytest.raises(UserError, match=rf"data\.\w+.*{message}"):
        read_rows(content)


def test_an_empty_answer_column_gives_way(read_rows):
    assert read_rows([asked([None])[0] | {"label": "C"}])[0].answer == "C"


def test_one_stem_with_other_choices_is_another_question(read_rows):
    first, second = read_rows("question,A,B,answer\nOdd one?,x,y,A\nOdd one?,x,z,A\n")
    assert first.id[:16] != second.id[:16]


def test_other_columns_are_not_taken_for_choices(read_rows):
    assert read_rows("question,a,b,answer\nAdd 2 and 3.,2,3,5\n")[0].answer == "5"
    assert read_rows("question,options,answer\nHalve 8.,,4\n")[0].answer == "4"
    joined = {"question": ["question", "options"]}
    assert read_rows("question,options,answer\nq,a) 1 b) 2,b\n", joined)[0].choices == ()
