import gzip
import io
import json
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cotrain.data.files import read_table
from cotrain.errors import UserError
from cotrain.retrieval.corpus import prepare_corpus
from cotrain.text import limits


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", content)
    return buffer.getvalue()


def nested(levels):
    return '{"text": "a", "more": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}\n"


@pytest.fixture(params=["questions", "corpus"])
def read(request, tmp_path):
    def read(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if request.param == "corpus":
            return prepare_corpus(path, tmp_path / "prepared")
        return len(read_table(path).rows)

    return read


@pytest.mark.parametrize("pack", [gzip.compress, zipped])
def test_expansion(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "EXPANSION_GRACE_BYTES", limits.MIB)
    with pytest.raises(UserError, match="unpacks to more than the limit of 200 times"):
        read("a.csv", pack(b"text\n" + b"a" * 4 * limits.MIB))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
def test_size(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "TABLE_BYTES", 1000)
    with pytest.raises(UserError, match="larger than the limit"):
        read("a.csv", pack(b"text\n" + b"a\n" * 1000))


@pytest.mark.parametrize("rows", [1, 2])
def test_nesting(read, rows):
    assert read("a.jsonl", nested(100) * rows) == rows
    for levels in (101, 100_000):
        with pytest.raises(UserError, match="line 1: it is nested deeper than the limit of 100"):
            read("a.jsonl", nested(levels) * rows)


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.csv", "text\na\n" + "a" * 200, 3),
        ("a.csv", 'text\na\n"' + "a\n" * 200 + '"', 3),
        ("a.jsonl", nested(2) * 2 + json.dumps({"text": "a" * 200}), 3),
    ],
)
def test_length(read, monkeypatch, name, content, line):
    monkeypatch.setattr(limits, "TEXT_CHARACTERS", 100)
    with pytest.raises(UserError, match=f"line {line}: .* longer than the limit"):
        read(name, content)


@pytest.mark.parametrize("start", ["text\n", '{"text": "a"}\n{"text": "', '[\n{"text": "', "\n"])
@pytest.mark.parametrize("name", ["a.txt", "a.json"])
def test_a_huge_line_is_refused_without_being_held(read, monkeypatch, start, name):
    monkeypatch.setattr(limits, "TEXT_CHARACTERS", 1000)
    monkeypatch.setattr(limits, "DOCUMENT_LINE_BYTES", 16 * limits.MIB)
    content = start.encode() + b"a" * 20 * limits.MIB
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"line 2: .* than the limit"):
            read(name, content)
        assert tracemalloc.get_traced_memory()[1] < 5 * limits.MIB
    finally:
        tracemalloc.stop()


def test_a_json_document_may_be_longer_than_a_line_of_rows(read, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_CHARACTERS", 100)
    assert read("a.json", json.dumps([{"text": "a"}] * 50)) == 50


def test_cells(read, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_CELLS", 100)
    pq.write_table(pa.table({"text": ["a"] * 101}), parquet := io.BytesIO())
    sparse = json.dumps([{f"key {number}": 1} for number in range(11)])
    for content in (parquet.getvalue(), sparse, "id,text\n" + "1\n" * 51):
        with pytest.raises(UserError, match="more than the limit of 100 cells"):
            read("a", content)
