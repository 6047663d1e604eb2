import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cotrain.config.data import Source
from cotrain.data.cells import parse_list
from cotrain.data.labelled_steps import LabelledSolution, read_labelled
from cotrain.errors import UserError
from cotrain.tasks.sources import read_source

STEPS = ["Zoë's half is $\\frac{8}{2} = 4$,\nso far.", 'Then "4 + 1" is 6.']
ROWS = [
    {"id": "a", "problem": "Halve 8, then add 1.", "steps": STEPS, "label": 1},
    {"id": "b", "problem": "Double 3.", "steps": ["2 * 3 = 5"], "label": 0},
    {"id": "c", "problem": "Double 3.", "steps": ["2 * 3 = 6"], "label": -1},
]
SOLUTIONS = {
    LabelledSolution("a", "Halve 8, then add 1.", tuple(STEPS), 1),
    LabelledSolution("b", "Double 3.", ("2 * 3 = 5",), 0),
    LabelledSolution("c", "Double 3.", ("2 * 3 = 6",), None),
}


@pytest.fixture
def read(tmp_path):
    return lambda source: read_labelled(Source(source=str(source)), tmp_path / "downloads")


@pytest.fixture
def read_rows(read, tmp_path):
    def read_rows(*rows):
        (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return read(tmp_path / "a.jsonl")

    return read_rows


def test_json_and_parquet(read, read_rows, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(ROWS, indent=2))
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert read(tmp_path / "a.json") == read(tmp_path / "a.parquet") == read_rows(*ROWS)
    assert set(read_rows(*ROWS)) == SOLUTIONS


@pytest.mark.parametrize("spell", [json.dumps, repr, lambda steps: str(np.array(steps, object))])
def test_csv(read, tmp_path, spell):
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows([["Checked in May"], ["ID", "Question", "Steps", "Label"]])
        writer.writerows([r["id"], r["problem"], spell(r["steps"]), r["label"]] for r in ROWS)
    assert set(read(tmp_path / "a.csv")) == SOLUTIONS


@pytest.mark.parametrize(
    "text", ["a", '"a"', "['a', 'b'", "['a' ... 'b']", r"['\frac']", r"['\xi']", "[" * 9999]
)
def test_other_text_is_no_list(text):
    assert parse_list(text) is None


def test_order_is_mixed_and_depends_only_on_content(read_rows):
    rows = [{"problem": f"q{n}", "steps": ["s"], "label": -(n // 50)} for n in range(100)]
    solutions = read_rows(*rows)
    assert solutions == read_rows(*reversed(rows))
    assert 5 <= sum(solution.first_error is None for solution in solutions[:20]) <= 15
    named = read_rows(*(row | {"id": n} for n, row in enumerate(rows)))
    assert [solution.question for solution in named] == [s.question for s in solutions]


@pytest.mark.parametrize("given", [None, "x"])
def test_ids_are_unique(read_rows, given):
    rows = [row | {"id": given} for row in (*ROWS, ROWS[0], ROWS[0] | {"label": -1})]
    assert len({solution.id for solution in read_rows(*rows)}) == 5
    assert read_rows(*rows) == read_rows(*reversed(rows))


@pytest.mark.parametrize(("label", "expected"), [(" 1", 1), (1.0, 1), ("−1", None), (-1.0, None)])
def test_spellings_of_labels(read_rows, label, expected):
    assert read_rows(ROWS[0] | {"label": label})[0].first_error == expected


def test_blank_step_keeps_its_place(read_rows):
    [solution] = read_rows(ROWS[0] | {"steps": ["a", " ", "b"], "label": 2})
    assert solution.steps[solution.first_error] == "b"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": []}, "there are no steps"),
        ({"steps": None}, "there are no steps"),
        ({"steps": ["", " "]}, "there are no steps"),
        ({"steps": "One. Two."}, "'steps' must hold a list"),
        ({"steps": ["a", {"text": "b"}]}, r"'steps\[1\]' must hold one text"),
        ({"label": 2}, "the label 2 is out of range, as the last step is 1"),
        ({"label": -2}, "the label -2 is out of range"),
        ({"label": 0.5}, "the label '0.5' is not an integer"),
        ({"label": "1,000"}, "the label '1,000' is not an integer"),
        ({"label": True}, "the label 'true' is not an integer"),
        ({"label": None}, "the label is empty"),
        ({"problem": " "}, "the question in 'problem' is empty"),
    ],
)
def test_bad_rows(read_rows, change, message):
    with pytest.raises(UserError, match=f"a.jsonl, line 2: {message}"):
        read_rows(ROWS[1], ROWS[0] | change)


@pytest.mark.parametrize("column", ["problem", "steps", "label"])
def test_missing_column(read_rows, column):
    with pytest.raises(UserError, match=f"a.jsonl: .*no .*{column.replace('problem', 'question')}"):
        read_rows(*({key: row[key] for key in row if key != column} for row in ROWS))


def test_catalogue_entry(read, publish, tmp_path):
    publish("processbench-math", test=json.dumps(ROWS).encode())
    assert set(read("ProcessBench-MATH")) == SOLUTIONS
    assert (tmp_path / "downloads/processbench/math.json").is_file()


def test_mistaken_sources(read, publish, tmp_path):
    publish("processbench-math", test=b"")  # so that not even a failure leaves the machine
    publish("amc23", test=b"")
    with pytest.raises(UserError, match=r"amc23 holds problems.*one of processbench-gsm8k"):
        read("amc23")
    with pytest.raises(UserError, match=r"processbench-math holds solutions.*one of gsm8k"):
        read_source(Source(source="processbench-math"), tmp_path)
    with pytest.raises(UserError, match="did you mean 'processbench-gsm8k'"):
        read("processbench-gsm")


def test_processbench(read, real_file):
    real_file("processbench/gsm8k.json")
    solutions = read("processbench-gsm8k")
    assert len({solution.id for solution in solutions}) == len(solutions) == 400
    right = [solution.first_error is None for solution in solutions]
    assert sum(right) == 193
    assert 15 <= sum(right[:50]) <= 35
