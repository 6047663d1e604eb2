"""Catalogue entries, on made-up rows in the shape of the publishers' files."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cotrain.config.data import Source
from cotrain.errors import UserError
from cotrain.tasks.sources import read_source

SUFFIX = "\n\nPresent the answer in LaTex format: \\boxed{Your answer}"


def parquet(*rows):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(list(rows)), content, row_group_size=100)
    return content.getvalue()


def verl(question, answer, ability="math"):
    return {
        "data_source": "made_up",
        "prompt": [
            {"content": "\nThink in named actions.\n", "role": "system"},
            {"content": question + SUFFIX, "role": "user"},
        ],
        "ability": ability,
        "reward_model": {"ground_truth": answer, "style": "rule"},
        "extra_info": {"index": 0, "split": "dummy"},
    }


CODE = verl("Print the input.", '{"inputs": ["1"], "outputs": ["1"]}', "code")
GOOD = verl("What is 2 + 2?", "4")


@pytest.fixture
def read(tmp_path):
    return lambda source: read_source(Source(source=source), tmp_path / "downloads")


@pytest.fixture
def eurus(publish, read):
    def eurus(train):
        publish("eurus2", train=train, validation=parquet(CODE, verl("What is 3 + 3?", "6")))
        return read("Eurus-2")

    return eurus


def test_eurus_gives_bare_math_questions(eurus):
    given = eurus(parquet(GOOD, *[CODE] * 600, verl("Let $x = 7$.\n\nFind $2x$.", "14")))
    assert {split: [(p.question, p.answer) for p in given[split]] for split in given} == {
        "train": [("What is 2 + 2?", "4"), ("Let $x = 7$.\n\nFind $2x$.", "14")],
        "validation": [("What is 3 + 3?", "6")],
    }


def test_eurus_drops_and_counts_unusable_rows(eurus, caplog):
    bad = [verl("Halve 1.", r"\frac{1}{2"), verl("Guess.", None), verl("", "1")]
    problems = eurus(parquet(*[CODE] * 300, *bad, *[GOOD] * 4))["train"]
    assert [problem.answer for problem in problems] == ["4"] * 4
    [message] = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert "skipped 3 of 7 rows" in message
    assert "train.parquet, row 301: cannot grade" in message


def test_other_sources_may_not_lose_a_third(publish, read):
    rows = [{"question": "a", "answer": answer} for answer in ("1", "2", r"\frac{1}{2")]
    [file] = publish("amc23", test=parquet(*rows)).iterdir()
    for source in ("amc23", str(file)):
        with pytest.raises(UserError, match="row 3: cannot grade"):
            read(source)


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (parquet(GOOD, verl("a", ""), verl("b", "")), "2 of the 3 rows"),
        (parquet(CODE), "no row has the ability 'math'"),
        (parquet({"question": "a", "answer": "1"}), "row 1: not in verl's layout"),
        (parquet(CODE, GOOD | {"prompt": []}), "row 2: not in verl's layout"),
        (parquet(GOOD | {"reward_model": "4"}), "row 1: not in verl's layout"),
        (b"<html>Sign in</html>", "cannot read it as Parquet"),
    ],
    ids=range(6),
)
def test_eurus_in_another_shape(eurus, train, message):
    with pytest.raises(UserError, match=message):
        eurus(train)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("aime24", {"ID": "7", "Problem": "Triple 9.", "Solution": r"$\boxed{027}$", "Answer": 27}),
        ("aime25", {"id": 7, "problem": "Triple 9.", "answer": "27", "solution": "", "year": 2025}),
        ("amc23", {"id": 7, "answer": 27.0, "url": "", "question": "Triple 9."}),
    ],
)
def test_competitions_are_test_splits(publish, read, name, row):
    publish(name, test=parquet(row))
    [(split, [problem])] = read(name).items()
    assert (split, problem.id, problem.question, problem.answer) == ("test", "7", "Triple 9.", "27")
