import pytest

from cotrain.config.data import Columns
from cotrain.data.columns import to_problems
from cotrain.data.files import read_table
from cotrain.data.table import Table, find_column
from cotrain.errors import UserError


def read(*rows, need_answers=True, **columns):
    table = Table("data.csv", list(rows[0]), list(rows))
    return to_problems(table, Columns(**columns), need_answers=need_answers)


def test_find_column_ignores_case_and_spacing():
    table = Table("data.csv", ["Target", "Final  Answer"], [])
    assert find_column(table, ["final_answer", "target"]) == "Final  Answer"
    assert find_column(table, ["question"]) is None


@pytest.mark.parametrize("answer", ["007", "1,000", "1/2", "NA", "1.10", "1" * 30])
def test_answers_survive(answer):
    [problem] = read({"Problem": " q ", "TARGET": answer})
    assert (problem.question, problem.answer, problem.solution) == ("q", answer, None)


@pytest.mark.parametrize(
    ("cells", "answer", "solution"),
    [
        ({"answer": "2*9 = <<2*9=18>>18\r\nSo.\r\n#### 18"}, "18", "2*9 = 18\nSo."),
        ({"answer": "18", "cot": "2*9 = <<2*9=18>>18\n"}, "18", "2*9 = 18"),
        ({"answer": "#### 18"}, "18", None),
        ({"answer": r"$\boxed{18}$"}, "18", None),
        ({"answer": ["18"]}, "18", None),
        ({"answer": 0}, "0", None),
        ({"answer": ["6"], "solution": ["Twice 3 is 6.", "3 + 3 = 6"]}, "6", "Twice 3 is 6."),
        ({"answer": "6", "solution": ["Take 3.", "", "Double it."]}, "6", "Take 3.\n\nDouble it."),
        ({"solution": [r"$\boxed{6}$ it is.", r"\boxed{6.0}"]}, "6", "$6$ it is."),
        ({"answer": None, "target": "6"}, "6", None),
        ({"answer": "1", "solution": "#### Plan\nx << 1 >> y"}, "1", "#### Plan\nx << 1 >> y"),
        ({"solution": r"So $\boxed{\frac{1}{2}}$."}, r"\frac{1}{2}", r"So $\frac{1}{2}$."),
        ({"solution": "Add.\n#### 3"}, "3", "Add."),
        ({"Equation": "( 76.0 - 25.0 )", "Answer": "51.0"}, "51", "76 - 25 = 51"),
        ({"Equation": "( ( 4.5 - 2.0 ) * 4.0 )", "Answer": 10.0}, "10", "(4.5 - 2) * 4 = 10"),
        ({"Equation": "( ( 4.0 - 2.0 ) + 3.0 )", "Answer": 1.0}, "1", None),
        ({"Equation": "1 / 0", "Answer": 1}, "1", None),
        ({"Equation": "x = 1 + 2", "Answer": 3}, "3", "x = 1 + 2"),
    ],
)
def test_answer_and_solution(cells, answer, solution):
    [problem] = read({"question": "q"} | cells)
    assert (problem.answer, problem.solution) == (answer, solution)


@pytest.mark.parametrize(
    "row",
    [
        {"Question": "How many?", "Body": "Two cats."},
        {"instruction": "Two cats.", "input": "How many?"},
        {"prompt": [{"role": "user", "content": "Two cats. How many?"}]},
    ],
)
def test_question_layouts(row):
    [problem] = read(row, need_answers=False)
    assert (problem.question, problem.answer) == ("Two cats. How many?", None)


def columns_of(**cells):
    rows = zip(*cells.values(), strict=True)
    return [{"question": "q"} | dict(zip(cells, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    "cells",
    [
        {"answer": "12", "target": "13"},
        {"answer": "12", "ground_truth": "34"},
        {"answer": "12", "label": "13"},
        {"final_answer": "12", "answer": "13"},
    ],
)
def test_answer_columns_that_disagree_are_refused_until_one_is_named(cells):
    first, second = cells
    with pytest.raises(UserError, match=f"'{first}' and '{second}' hold different answers"):
        read(*columns_of(**cells))
    assert "".join(p.answer for p in read(*columns_of(**cells), answer=second)) == cells[second]


@pytest.mark.parametrize(
    "cells",
    [
        {"answer": "12", "target": [1.0, "So.\n#### 2"]},
        {"answer": "12", "target": ["1", None]},
        {"answer": "12", "output": "13"},
        {"answer": "12", "label": ["algebra", "geometry"]},
        {"final_answer": "12", "answer": ["It is 1.", "It is 2."]},
        {"ground_truth": "12", "label": "13"},
    ],
)
def test_other_columns_do_not_contradict_the_answer(cells):
    assert [problem.answer for problem in read(*columns_of(**cells))] == ["1", "2"]


def test_overrides_win_and_use_up_their_column():
    row = {"question": "no", "A": "a", "B": "b", "answer": "no", "solution": "4", "Nr": 7}
    [problem] = read(row, question=["a", "b"], answer="solution", id="nr")
    assert (problem.id, problem.question, problem.answer) == ("7", "a b", "4")
    assert problem.solution is None


def test_ids_are_unique_and_ignore_the_row_order():
    rows = [{"question": q, "answer": a} for q, a in ["a1", "a2", "b1"]]
    problems = read(*rows)
    assert len({problem.id for problem in problems}) == 3
    assert read(*reversed(rows)) == problems[::-1]


@pytest.mark.parametrize("answer", ["3,5", "-0,125", "1.234,5"])
def test_decimal_commas_are_not_guessed(tmp_path, answer):
    (tmp_path / "a.csv").write_text(f"question;answer\na;1,000\nb;3, 5\nc;{answer}\n")
    with pytest.raises(UserError, match=f"line 4: the answer '{answer}' could be one number"):
        to_problems(read_table(tmp_path / "a.csv"), Columns(), need_answers=True)


def test_repeated_ids():
    rows = [{"id": i, "question": q, "answer": 1} for i, q in [(1, "a"), (1, "b"), ("1-2", "c")]]
    assert [problem.id for problem in read(*rows)] == ["1", "1-3", "1-2"]
    with pytest.raises(UserError, match="row 2: another question has the id '1'"):
        read(*rows, id="id")


@pytest.mark.parametrize(
    ("row", "columns", "message"),
    [
        ({"text": "q", "answer": "1"}, {}, "no question column among 'text', 'answer'"),
        ({"question": "q"}, {}, "no answer column"),
        ({"question": "q", "result": "1"}, {"answer": "reslt"}, "did you mean 'result'"),
        ({"question": "q", "answer": "1", "Answer": "2"}, {}, "all mean 'answer'"),
        ({"question": " ", "answer": "1"}, {}, "row 1: the question .* is empty"),
        ({"question": "q", "answer": float("nan")}, {}, "row 1: the answer .* is empty"),
        ({"question": "q", "answer": r"\frac{1"}, {}, "row 1: cannot grade"),
        ({"question": "q", "answer": "#DIV/0!"}, {}, "row 1: .* spreadsheet's error"),
        ({"question": "q", "answer": ["1", "2"]}, {}, "row 1: 'answer' must hold one"),
        ({"question": "q", "solution": "It is 4."}, {}, "row 1: there is no answer column"),
        ({"question": "q\ud83d", "answer": "1"}, {}, "row 1: .* half of a Unicode character"),
    ],
)
def test_bad_tables(row, columns, message):
    with pytest.raises(UserError, match=f"data.csv.*{message}"):
        read(row, **columns)
