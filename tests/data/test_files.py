import csv
import gzip
import io
import json
import os
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cotrain.data.cells import cell_text
from cotrain.data.files import read_table
from cotrain.errors import UserError

ROWS = [{"question": "Café, 2 €?", "answer": "007"}, {"question": "b", "answer": "NA"}]
CSV = 'question,answer\n"Café, 2 €?",007\nb,NA\n'
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def read(content, name="data.csv", expected=(), encoding=None):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(folder / name, expected, encoding=encoding)

    return read


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings(read, encoding):
    assert read(CSV.encode(encoding)).rows == ROWS


@pytest.mark.parametrize("encoding", ["cp1250", "cp1252", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", [CSV, json.dumps(ROWS, ensure_ascii=False, indent=1)])
def test_another_encoding_is_refused_until_it_is_named(read, encoding, text):
    line = 1 if "utf" in encoding else text[: text.index("é")].count("\n") + 1
    with pytest.raises(UserError, match=f"line {line}: .*UTF-8.*`encoding`.*--encoding"):
        read(text.encode(encoding))
    assert read(text.encode(encoding), encoding=encoding).rows == ROWS


@pytest.mark.parametrize("encoding", ["ascii", "utf-16"])
def test_a_wrongly_named_encoding(read, encoding):
    with pytest.raises(UserError, match=f"not text in the encoding {encoding}"):
        read(CSV, encoding=encoding)


@pytest.mark.parametrize(
    "content",
    [
        CSV.replace('?",', '?"  ,'),
        CSV.replace("007", '"007" '),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", ",,\n"),
        CSV.replace("\n", "\n\n,\n  \n"),
        CSV.replace("\nb", "\n\ufeffquestion,answer\nb"),
        "Question\nExported on,Monday\n\n" + CSV,
        "sep=;\nquestion;answer\nCafé, 2 €?;007\nb;NA",
        "Set 1, revised;\nquestion;answer\nCafé, 2 €?;007\nb;NA",
        "question\tanswer\nCafé, 2 €?\t007\nb\tNA",
        "question|answer\nCafé, 2 €?|007\nb|NA",
        'question , answer\n "Café, 2 €?", 007\nb, NA',
        f"Here it is:\n```csv\n{CSV}```\n",
        gzip.compress(CSV.encode(), mtime=0),
    ],
)
def test_csv_as_people_save_it(read, content):
    assert read(content).rows == ROWS


def test_one_column_keeps_its_commas(read):
    table = read('My list\nQuestion\nAdd 1, 2\nAdd 3, 4\n"Add 5,\n6"\nproblem\n')
    assert [row["Question"] for row in table.rows] == [
        "Add 1, 2",
        "Add 3, 4",
        "Add 5,\n6",
        "problem",
    ]


def test_one_column_with_a_separator_at_each_line_s_end(read):
    assert read("question;\na, b;\n").rows == [{"question": "a, b"}]


def test_a_markdown_fence_is_no_question(read):
    table = read('```csv\nquestion\na\n"Run:\n```\nb\n```"\n```\n')
    assert table.rows == [{"question": "a"}, {"question": "Run:\n```\nb\n```"}]


def test_a_pipe_is_read_like_a_file():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(CSV.encode("utf-16")))
    os.close(writing)
    assert read_table(Path(f"/dev/fd/{reading}")).rows == ROWS
    os.close(reading)


def test_unfamiliar_headers(read):
    assert read("Frage;Antwort\na, b;1\nc;answer\n").columns == ["Frage", "Antwort"]
    assert read("Titel\nFrage;Antwort\na;1\n", expected=["frage"]).columns == ["Frage", "Antwort"]
    assert read("Frage\na, b\nc, d\n", expected=["frage"]).rows[0] == {"Frage": "a, b"}


def test_unnamed_index_column_is_kept(read):
    assert read(",question\n0,a\n").rows == [{"column 1": "0", "question": "a"}]


def test_empty_and_huge_responses(read):
    huge = "word, " * 500_000
    table = read(f'response,answer\n,1\n"{huge}",2\n')
    assert [row["response"] for row in table.rows] == ["", huge]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS, indent=2),
        f"```json\n{json.dumps(ROWS)}\n```\n",
        "\n\n".join(map(json.dumps, ROWS)),
        json.dumps({"version": 1, "data": ROWS}),
        json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
        json.dumps({key: {n: row[key] for n, row in enumerate(ROWS)} for key in ROWS[0]}),
    ],
)
@pytest.mark.parametrize("name", ["data.json", "data.jsonl", "data.txt"])
def test_json_layouts(read, content, name):
    assert read(content, name).rows == ROWS


@pytest.mark.parametrize("number", ["1.10", "51.0", "1e5", "-0.50", "1" * 30, "0." + "3" * 30])
def test_json_numbers_keep_their_spelling(read, number):
    [row] = read(f'{{"answer": {number}}}', "data.jsonl").rows
    assert cell_text(row["answer"]) == str(row["answer"]) == number


def test_json_rows_may_lack_keys(read):
    assert read('{"a": 1}\n{"b": 2}', "data.jsonl").rows[0] == {"a": 1, "b": None}


def test_parquet_numbers_are_plain(tmp_path):
    answers = pa.array([0.1, 51.0, 1e-7, 100.0, None], pa.float32())
    pq.write_table(pa.table({"answer": answers}), tmp_path / "data.parquet")
    cells = [cell_text(row["answer"]) for row in read_table(tmp_path / "data.parquet").rows]
    assert cells == ["0.1", "51", "0.0000001", "100", ""]


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_files(read, writer):
    table = pa.Table.from_pylist(ROWS)
    with writer(content := io.BytesIO(), table.schema) as file:
        file.write_table(table)
    assert read(content.getvalue(), "data.arrow").rows == ROWS
    with pytest.raises(UserError, match="cannot read it as Parquet or Arrow"):
        read(content.getvalue()[:-30], "data.arrow")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", " \n", "is empty"),
        ("a.csv", ",,\n", "no rows"),
        ("a.csv", "question,answer\n", "no rows"),
        ("a.csv", 'question,answer\n"a\nb",1\nc,1,000\n', "line 4: 3 cells"),
        ("a.csv", "question,answer,\nc,1,000\n", "line 2: 3 cells"),
        ("a.csv", 'question,answer\na,1\n"b,2\nc,3\n', "line 3: a quoted cell"),
        ("a.csv", 'question,answer\n"Go" she said,1\n', "line 2: .* text or a space after"),
        ("a.tsv", 'question\tanswer\n"Go\t1\nb\t2\nAt 6"\t3\n', "line 2: a quoted cell"),
        ("a.csv", "question,answer,answer\na,1,2\n", "line 1: 2 columns are named 'answer'"),
        ("a.csv", "question\né\n".encode() + b"\xe9\n", "line 3: this is not text in the encoding"),
        ("a.xlsx", b"PK\x03\x04", "a workbook that is damaged"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "save it as plain xlsx"),
        ("a.csv", "```\nquestion\na\n```\nAnything else?", "line 4: remove this fence"),
        ("a.csv", ("question\né\n" + "a\n" * 9000).encode() + b"\xe9", "line 9003: this is not"),
        ("a.csv.gz", b"\x1f\x8b\x08", "damaged"),
        ("a.parquet", "question\na\n", "cannot read it as Parquet"),
        ("a.jsonl", '{"a": 1}\n\n{"a": \n', "line 3, column 6: not valid JSON"),
        ("a.jsonl", '{"a": 1}\n{"a": 1, "a": 2}\n', "line 2: .* 'a' twice"),
        ("a.json", '[{"a": 1}, 2]', "row 2: expected an object"),
        ("a.json", "[]", "no rows"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), "several lists"),
    ],
)
def test_bad_files(read, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(content, name)


def test_missing_file(tmp_path):
    with pytest.raises(UserError, match=r"gone\.csv: cannot read it"):
        read_table(tmp_path / "gone.csv")


CELLS = st.text("a7é ,;|\t\"'\r\n\\#", max_size=8)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.tuples(CELLS, CELLS.filter(str.strip)), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(ENCODINGS),
)
def test_any_written_csv_reads_back(read, rows, separator, encoding):
    # In TSV, a cell that has both tabs and lines may be refused as rows that a quote has joined.
    assume(
        separator != "\t" or not any("\t" in cell and {*"\r\n"} & {*cell} for cell in sum(rows, ()))
    )
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("question", "answer"), *rows])
    table = read(text.getvalue().encode(encoding))
    assert [tuple(row.values()) for row in table.rows] == rows


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.binary(max_size=20) | st.text('a1,;" \n\r{}[]:', max_size=20), st.booleans())
def test_any_content_is_read_or_explained(read, content, as_json):
    try:
        table = read(content, "data.json" if as_json else "data.csv")
    except UserError:
        return
    assert all(list(row) == table.columns for row in table.rows)


@pytest.mark.parametrize("single_use", [False, True])
def test_only_a_single_use_table_lets_go_of_its_rows(read, single_use):
    table = replace(read(CSV), single_use=single_use)
    assert list(table.read(dict)) == list(enumerate(ROWS))
    assert table.rows == ([{}, {}] if single_use else ROWS)
