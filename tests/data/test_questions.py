"""Question files, on made-up rows in the shape of FlashRAG's and Search-R1's."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cotrain.config.data import Columns, Source
from cotrain.core.problem import Problem
from cotrain.data.files import read_table
from cotrain.data.sources import NEEDED_FIELDS, problem_row
from cotrain.errors import UserError
from cotrain.tasks.sources import read_source

INSTRUCTION = "Search as you like. For example, <answer> Oslo </answer>. Question: "
FACTS = {"title": ["Ulm", "Ada", "Ulm"], "sent_id": [0, 1, 2]}
STEPS = [{"support_paragraph": {"title": title, "paragraph_text": "Text."}} for title in "BAB"]
CONTEXT = {"title": ["Ulm"], "sentences": [["A town."]]}
ROWS = [
    {
        "id": "a",
        "question": "who wrote it",
        "golden_answers": ["Ada", "007", "Ada"],
        "metadata": {"supporting_ids": ["4", "1"]},
    },
    {
        "id": "b",
        "question": "Où?",
        "golden_answers": ["NA"],
        "metadata": {"supporting_facts": FACTS, "context": CONTEXT},
    },
    {
        "id": "c",
        "question": "Why?",
        "golden_answers": ["The", "---"],
        "metadata": {"question_decomposition": STEPS},
    },
]
PROBLEMS = [
    Problem("a", "who wrote it?", "Ada", aliases=("007",), supporting_ids=("4", "1")),
    Problem("b", "Où?", "NA", supporting_titles=("Ulm", "Ada")),
    Problem("c", "Why?", "The", aliases=("---",), supporting_titles=("B", "A")),
]


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def parquet(rows):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), content, row_group_size=2)
    return content.getvalue()


def as_csv(rows):
    content = io.StringIO()
    csv.writer(content).writerows([list(rows[0]), *(row.values() for row in rows)])
    return content.getvalue().encode()


def verl(source, asked, target, **more):
    return {
        "data_source": source,
        "prompt": [{"role": "user", "content": f"{INSTRUCTION}{asked}\n"}],
        "ability": "fact-reasoning",
        "reward_model": {"style": "rule", "ground_truth": {"target": target}},
        "extra_info": {"split": "test", "index": 0},
        **more,
    }


@pytest.fixture
def read(tmp_path):
    def read(content, layout="qa", need_answers=True, **columns):
        (tmp_path / "data").write_bytes(content)
        source = Source(source=str(tmp_path / "data"), columns=Columns(**columns))
        return read_source(source, tmp_path, layout=layout, need_answers=need_answers)["train"]

    return read


@pytest.mark.parametrize(
    "save",
    [
        jsonl,
        parquet,
        as_csv,
        lambda rows: gzip.compress(jsonl(rows)),
        lambda rows: jsonl(rows).decode().encode("utf-16"),
        lambda rows: json.dumps(rows, indent=1).encode(),
    ],
)
@pytest.mark.parametrize("layout", ["qa", None])
def test_flashrag_in_any_format(read, save, layout):
    assert read(save(ROWS), layout) == PROBLEMS


@pytest.mark.parametrize("save", [jsonl, parquet])
def test_bulky_metadata_is_not_kept(tmp_path, save):
    (tmp_path / "data").write_bytes(save([*ROWS, {"metadata": None}]))
    rows = read_table(tmp_path / "data", fields=NEEDED_FIELDS).rows
    assert "context" not in rows[1]["metadata"]
    assert rows[1]["metadata"]["supporting_facts"] == FACTS


@pytest.mark.parametrize("metadata", [{"context": CONTEXT}, "Free text.", None])
def test_other_metadata_is_ignored(read, metadata):
    [problem] = read(parquet([{"id": 1, "question": "q", "answer": "a", "metadata": metadata}]))
    assert problem == Problem("1", "q?", "a")


def test_supporting_facts_as_pairs(read):
    row = {"question": "q", "answer": "a", "supporting_facts": [["Ulm", 0], ["Ulm", 1], ["Ada", 0]]}
    assert read(jsonl([row] * 2))[0].supporting_titles == ("Ulm", "Ada")


@pytest.mark.parametrize("layout", ["qa", None])
def test_search_r1(read, layout):
    rows = [
        verl("nq", "ignored", ["007", "NA"], id="test_0", question="who is it", metadata=None),
        verl(
            "2wiki", "Is 'Question: 2' a song?", ["---"], id="test_0", metadata=ROWS[1]["metadata"]
        ),
    ]
    assert read(parquet(rows), layout) == [
        Problem("nq/test_0", "who is it?", "007", aliases=("NA",), subset="nq"),
        Problem(
            "2wiki/test_0",
            "Is 'Question: 2' a song?",
            "---",
            subset="2wiki",
            supporting_titles=("Ulm", "Ada"),
        ),
    ]


def test_search_r1_without_a_question_column(read, caplog):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where?"}]
    rows = [verl("nq", "Who?", ["a"]), verl("nq", "", ["b"], prompt=chat), verl("nq", "How?", [])]
    assert [(p.question, p.answer) for p in read(parquet(rows))] == [("Who?", "a"), ("Where?", "b")]
    assert "skipped 1 of 3 rows" in caplog.text


def test_an_instruction_is_never_taken_for_the_question(read):
    chat = [{"role": "user", "content": "Put it in <answer></answer>. Who?"}]
    with pytest.raises(UserError, match=r"row 1: .* no 'Question:'"):
        read(parquet([verl("nq", "", ["a"], prompt=chat)]))


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        *[
            (text, (text,))
            for text in ("007", "NA", "3,5", "[REC]", r"\frac{1", '{"a": 1}', "C #### 4", "$5$")
        ],
        ('["a", " ", 1.10]', ("a", "1.10")),
        ("['Ada' \"O'Neil\"]", ("Ada", "O'Neil")),
    ],
)
def test_answers_stay_text(read, cell, answers):
    [problem] = read(as_csv([{"Question": "q", "Answer": cell}]))
    assert (problem.answers, problem.solution) == (answers, None)


@pytest.mark.parametrize(
    "cell",
    [
        {"value": "Ada", "aliases": ["Lovelace", "Ada"], "normalized_aliases": ["lovelace"]},
        {"Aliases": ["Lovelace"], "Value": "Ada"},
        {"text": ["Ada", "Lovelace"], "answer_start": [3, 7]},
        [{"text": "Ada", "answer_start": 3}, {"text": "Lovelace", "answer_start": 7}],
    ],
)
@pytest.mark.parametrize("save", [jsonl, parquet, as_csv])
def test_answer_objects(read, cell, save):
    [problem] = read(save([{"question": "Who?", "answer": cell}]), layout=None)
    assert problem.answers == ("Ada", "Lovelace")


@pytest.mark.parametrize("layout", ["qa", None])
def test_an_answer_beside_a_list_is_never_lost(read, layout):
    row = {"question": "Who?", "answer": "Ada"}
    assert read(jsonl([row | {"answers": ["A. L.", "ada"]}]), layout)[0].answers == ("A. L.", "ada")
    assert read(jsonl([row | {"aliases": ["A. L."]}]), layout)[0].answers == ("Ada", "A. L.")
    with pytest.raises(UserError, match="'answers' and 'answer' hold different answers"):
        read(jsonl([row | {"answers": ["A. L.", "Lovelace"]}]), layout)


def test_named_columns(read):
    row = {
        "question": "no",
        "golden_answers": ["no"],
        "Frage": "Wer",
        "Antwort": ["a", "b"],
        "n": 7,
    }
    problems = read(jsonl([row] * 2), question="frage", answer="antwort", id="n")
    assert problems[0] == Problem("7", "Wer?", "a", aliases=("b",))
    [problem] = read(parquet([verl("nq", "Who?", ["no"], mine="a")]), answer="mine")
    assert problem.answers == ("a",)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": " "}, "line 3: the question in 'question' is empty"),
        ({"golden_answers": [""]}, "line 3: the answer in 'golden_answers' is empty"),
        ({"golden_answers": [["a", "b"]]}, "line 3: 'golden_answers' must hold one text"),
        ({"golden_answers": "[“a”, “b”]"}, "line 3: 'golden_answers' must hold a text, or a list"),
        ({"golden_answers": "#NAME?"}, "line 3: .* spreadsheet's error"),
        ({"metadata": {"supporting_facts": ["Ulm"]}}, "line 3: 'supporting_facts' must hold"),
        ({"metadata": '{"supporting_ids": [4'}, "line 3: 'metadata' is not valid JSON"),
    ],
)
def test_bad_rows(read, row, message):
    with pytest.raises(UserError, match=message):
        read(jsonl(ROWS[:1]) + b"\n" + jsonl([ROWS[1] | row]))


def test_a_file_that_was_cut_short(read):
    with pytest.raises(UserError, match=r"line 3, column \d+: not valid JSON"):
        read(jsonl(ROWS)[:-20])


def test_questions_without_answers(read):
    assert read(b"question\nwho\n", need_answers=False)[0].answers == ()
    with pytest.raises(UserError, match="no answer column"):
        read(b"question\nwho\n")


@pytest.mark.parametrize(
    ("cells", "question"),
    [
        ({"answer": "2"}, "q"),
        ({"answer": "[1, 2]"}, "q"),
        ({"answer": ["2"]}, "q"),
        ({"answers": ["a", "b"]}, "q?"),
        ({"answers": "['a', 'b']"}, "q?"),
        ({"answer": "a", "answer_aliases": []}, "q?"),
    ],
)
def test_the_columns_decide(read, cells, question):
    assert read(jsonl([{"question": "q"} | cells]), layout=None)[0].question == question


def test_a_study_without_retrieval_is_told(read, tmp_path):
    for content in (jsonl(ROWS), parquet([verl("nq", "Who?", ["a"])])):
        with pytest.raises(UserError, match="needs a `retrieval` section"):
            read(content, layout="problems")
    with pytest.raises(UserError, match=r"hotpotqa holds .* needs a `retrieval` section"):
        read_source(Source(source="HotpotQA"), tmp_path)
    maths = jsonl([{"question": "Halve 8.", "golden_answers": ["4"]}] * 2)
    assert read(maths, layout="problems", answer="golden_answers")[0].question == "Halve 8."


@pytest.mark.parametrize("name", ["gsm8k", "wiki-18", "wiki-18-e5"])
def test_other_kinds_are_not_questions(tmp_path, name):
    with pytest.raises(UserError, match="or one of nq, triviaqa"):
        read_source(Source(source=name), tmp_path, layout="qa")


def test_a_catalogue_set_has_dev_for_its_test_split(publish, tmp_path):
    unanswered = {"id": "d", "question": "What?", "golden_answers": []}
    site = publish("musique", train=jsonl([*ROWS, unanswered]), test=jsonl(ROWS[:2]))
    assert (site / "dev.jsonl").exists()
    source = Source(source="MuSiQue")
    assert read_source(source, tmp_path, layout="qa", test_only=True) == {"test": PROBLEMS[:2]}
    assert [path.name for path in (tmp_path / "flashrag/musique").iterdir()] == ["dev.jsonl"]
    assert read_source(source, tmp_path, layout=None) == {"train": PROBLEMS, "test": PROBLEMS[:2]}


def test_printed_rows_are_short_and_read_back(read):
    assert list(problem_row(Problem("1", "q"))) == ["id", "question", "answer", "solution"]
    problems = [*PROBLEMS, Problem("d", "How?", "So", subset="nq")]
    assert read(jsonl(map(problem_row, problems)), layout=None) == problems


def test_hotpotqa_sample(read, real_file):
    problems = read(real_file("hotpotqa/dev.jsonl").read_bytes())
    assert len(problems) == 547
    assert (problems[0].answer, problems[0].supporting_ids) == ("yes", ("4", "1"))
    assert all(p.question.endswith("?") and p.supporting_ids for p in problems)
