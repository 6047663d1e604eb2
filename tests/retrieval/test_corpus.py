import gzip
import io
import tarfile

import pytest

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


def read(folder, content):
    folder.mkdir(exist_ok=True)
    (source := folder / "corpus.jsonl").write_bytes(content)
    prepare_corpus(source, folder / "prepared")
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


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (rb'{"contents": "Ka\nOne.\nTwo."}', Passage(None, "Ka", "One.\nTwo.")),
        (rb'{"contents": "\"Weird Al\" Yankovic\r\nx"}', Passage(None, '"Weird Al" Yankovic', "x")),
        (rb'{"id": 0, "contents": "No title."}', Passage("0", "", "No title.")),
        (rb'{"id": "a", "title": "Ka", "text": "One."}', Passage("a", "Ka", "One.")),
        (rb'{"contents": "Ka\nhalf \ud83d"}', Passage(None, "Ka", "half ?")),
    ],
)
def test_titles_and_ids(line, expected):
    assert as_passage(parse_document(line)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + b"\n" + SECOND[:-9], "line 4: expected one JSON object"),
        (b"[" + FIRST + b"]", "line 1: expected one JSON object"),
        (PLAIN + b'{"id": 1, "body": "x"}', "line 3: .*'contents'.*'id', 'body'"),
        (PLAIN + b'{"contents": 5}', "line 3: .* must hold a string"),
        (PLAIN.decode().encode("cp1252"), "line 1: .*save the file as UTF-8"),
        (b"", "holds no passages"),
        (gzip.compress(PLAIN, mtime=0)[:-12], "damaged or incomplete"),
        (tarred(PLAIN)[:560], "damaged or incomplete"),
        (tarred(PLAIN, PLAIN), "an archive of 2 files"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(tmp_path, content)
    assert not refusal.value.may_pass()
