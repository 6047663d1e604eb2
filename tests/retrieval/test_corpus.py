import gzip
import io
import json
import os
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from cotrain.core.passages import Passage
from cotrain.errors import UserError
from cotrain.retrieval.corpus import Corpus, prepare_corpus
from cotrain.retrieval.documents import as_passage, parse_document

FIRST = '{"id": "7", "contents": "\\"Zoë\\"\\nA name.\\u2028Greek."}'.encode()
SECOND = b'{"id": "3", "contents": "\\"Ka\\"\\nA spirit."}'
PLAIN = FIRST + b"\n" + SECOND + b"\n"
BOM = b"\xef\xbb\xbf"


def tarred(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for number, content in enumerate(members):
            header = tarfile.TarInfo(f"some/folder/{number}.jsonl")
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return buffer.getvalue()


def read(folder, content, name="corpus.jsonl", encoding=None):
    folder.mkdir(exist_ok=True)
    (source := folder / name).write_bytes(content)
    prepare_corpus(source, folder / "prepared", encoding)
    return Corpus(folder / "prepared", source)


FORMS = {
    "no last newline": PLAIN.rstrip(),
    "windows": BOM + PLAIN.replace(b"\n", b"\r\n"),
    "joined": BOM + FIRST + b"\n\n \n" + BOM + SECOND + b"\n\n",
    "numeric ids": PLAIN.replace(b'"7"', b"7").replace(b'"3"', b"3.0"),
    "gzip": gzip.compress(PLAIN, mtime=0),
    "tar": tarred(PLAIN.rstrip()),
    "tar in gzip, as wiki-18": gzip.compress(tarred(PLAIN), mtime=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_passages(tmp_path, form):
    corpus = read(tmp_path / "other", FORMS[form])
    expected = [Passage("7", "Zoë", "A name.\u2028Greek."), Passage("3", "Ka", "A spirit.")]
    assert [as_passage(document) for document in corpus] == expected
    assert [document["id"] for document in corpus.documents([1, 0, 1])] == ["3", "7", "3"]
    assert corpus.digest == read(tmp_path / "plain", PLAIN).digest
    assert (tmp_path / "other/prepared/unpacked.jsonl").exists() == ("gzip" in form)


def workbook(rows):
    book, buffer = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(buffer)
    return buffer.getvalue()


def parquet(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


ROWS = [{"id": "007", "title": "Zoë", "text": "A, b."}, {"id": "3", "title": "1984", "text": "NA"}]
LINES = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in ROWS)
TABLES = {
    "utf-16.jsonl": LINES.encode("utf-16"),
    "utf-16.jsonl.gz": gzip.compress(LINES.encode("utf-16")),
    "windows.jsonl": LINES.encode("cp1252"),
    "old-mac.jsonl": LINES.replace("\n", "\r").encode(),
    "keys.jsonl": LINES.replace('"id"', '"_id"').replace('"title"', '"Title"').encode(),
    "list.json": json.dumps(ROWS, indent=1).encode(),
    "dpr.tsv": 'id\ttext\ttitle\n007\t"A, b."\tZoë\n3\tNA\t1984\n'.encode(),
    "excel.csv": "Notes\r\n\r\nID; Title; Text\r\n007;Zoë;A, b.\r\n3;1984;NA".encode("cp1252"),
    "book.xlsx": workbook([["Id", "Title", "Text"], ["007", "Zoë", "A, b."], [3, 1984, "NA"]]),
    "rows.parquet": parquet(ROWS),
}


@pytest.mark.parametrize("name", TABLES)
def test_other_encodings_and_tables_give_the_same_passages(tmp_path, name):
    encoding = "cp1252" if name in ("windows.jsonl", "excel.csv") else None
    if encoding:
        with pytest.raises(UserError, match=r"line \d: .* encoding"):
            read(tmp_path / "refused", TABLES[name], name)
    corpus = read(tmp_path / "other", TABLES[name], name, encoding)
    expected = [Passage("007", "Zoë", "A, b."), Passage("3", "1984", "NA")]
    assert [as_passage(document) for document in corpus] == expected
    assert corpus.digest == read(tmp_path / "plain", LINES.encode()).digest


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (rb'{"contents": "Ka\nOne.\nTwo."}', Passage(None, "Ka", "One.\nTwo.")),
        (rb'{"contents": "\"Weird Al\" Yankovic\r\nx"}', Passage(None, '"Weird Al" Yankovic', "x")),
        (rb'{"id": 0, "contents": "No title."}', Passage("0", "", "No title.")),
        (rb'{"id": "a", "title": "Ka", "text": "One."}', Passage("a", "Ka", "One.")),
        (rb'{"contents": "Ka\nhalf \ud83d"}', Passage(None, "Ka", "half ?")),
        (rb'{"title": "Ka", "contents": "One.\nTwo."}', Passage(None, "Ka", "One.\nTwo.")),
        (rb'{"title": "Ka", "contents": "Ka is one."}', Passage(None, "Ka", "Ka is one.")),
        (rb'{"title": "Ka", "contents": "\"Ka\"\nOne."}', Passage(None, "Ka", "One.")),
        (rb'{"title": "\"Ka\"", "contents": "Ka\nOne."}', Passage(None, "Ka", "One.")),
        (rb'{"title": "Ka\nDo", "text": "One."}', Passage(None, "Ka Do", "One.")),
        (rb'{"id": NaN, "title": NaN, "contents": NaN, "text": "One."}', Passage(None, "", "One.")),
    ],
)
def test_titles_and_ids(line, expected):
    document = parse_document(line)
    assert as_passage(document) == expected
    assert as_passage(parse_document(json.dumps(document).encode())) == expected  # as clients do


@pytest.mark.parametrize("between", ["", "\n", "8\tDo\tA note.\n"])
def test_stray_quotes_in_a_tsv_file_do_not_join_its_rows(tmp_path, between):
    rows = f'id\ttitle\ttext\n7\tKa\t"Come in, he said\n{between}9\tNail\tIt measures 2"\n'
    with pytest.raises(UserError, match=r"(line|row) 2: .*quot"):
        read(tmp_path, rows.encode(), "corpus.tsv")


def test_a_quoted_cell_may_hold_lines_and_tabs(tmp_path):
    corpus = read(tmp_path, b'id\ttitle\ttext\n7\tKa\t"if x:\n\tstop"\n', "corpus.tsv")
    assert list(map(as_passage, corpus)) == [Passage("7", "Ka", "if x:\n\tstop")]


@pytest.mark.parametrize("content", [b"", SECOND + b"\n" + FIRST + b"\n"])
def test_a_file_that_is_rewritten_while_it_is_open_is_not_read(tmp_path, content):
    corpus = read(tmp_path, PLAIN)
    (tmp_path / "corpus.jsonl").write_bytes(content)
    os.utime(tmp_path / "corpus.jsonl", (1, 1))  # the clock may not have ticked
    with pytest.raises(UserError, match=r"corpus\.jsonl has changed"):
        corpus.documents([0])


def test_a_file_that_is_replaced_while_it_is_open_is_still_read(tmp_path):
    corpus = read(tmp_path, PLAIN)
    (tmp_path / "new").write_bytes(SECOND)
    (tmp_path / "new").replace(tmp_path / "corpus.jsonl")
    assert [document["id"] for document in corpus] == ["7", "3"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + b"\n" + SECOND[:-9], "line 4: expected one JSON object"),
        (PLAIN + b"[" + FIRST + b"]", "line 3: expected one JSON object"),
        (PLAIN + b'{"contents": "a", "contents": "b"}', "line 3: .*'contents' twice"),
        (PLAIN + b"[" * 100_000, "line 3: it is nested deeper"),
        (b'[{"id": 1, "body": "x"}]', "no column 'contents' or 'text' among 'id', 'body'"),
        (PLAIN + b'{"id": 1, "body": "x"}', "line 3: .*'contents'.*'id', 'body'"),
        (PLAIN + b'{"contents": 5}', "line 3: .* must hold a string"),
        (PLAIN + b'{"contents": "\xe9"}', "line 3: .*save the file as UTF-8"),
        (b"", "is empty"),
        (gzip.compress(PLAIN, mtime=0)[:-12], "damaged or incomplete"),
        (tarred(PLAIN)[:560], "damaged or incomplete"),
        (tarred(PLAIN, PLAIN), "an archive of 2 files"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(tmp_path, content)
    assert not refusal.value.may_pass()
