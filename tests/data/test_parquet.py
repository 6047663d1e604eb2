import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cotrain.core.problem import Problem
from cotrain.data.parquet import read_problems, write_problems
from cotrain.errors import UserError

QUESTION = Problem("3", "Who?", "Ada", None, ("A. L.", "007"), "nq", ("4", "1"), ("Ada",))
CHOICE = Problem("4", "Which?\nA. x\nB. y", "B", choices=("x", "y"))
PROGRAM = Problem("5", "def f():", tests=("assert f()",), test_setup=" s\n", entry_point="f")


@pytest.mark.parametrize(
    "problems",
    [[], [QUESTION, CHOICE, PROGRAM], [Problem("1", "é\n", "007", "s"), Problem("2", "q")]],
)
def test_problems_read_back_from_reproducible_bytes(tmp_path, problems):
    first, second = tmp_path / "a.parquet", tmp_path / "new" / "b.parquet"
    write_problems(first, problems)
    write_problems(second, problems)
    assert read_problems(first) == problems
    assert first.read_bytes() == second.read_bytes()
    assert pq.read_schema(first).metadata[b"cotrain_format"] == b"4"


def test_format_1_still_opens(tmp_path):
    old = pa.table({"id": ["1"], "question": ["q"], "answer": ["007"], "solution": ["s"]})
    pq.write_table(old.replace_schema_metadata({"cotrain_format": "1"}), tmp_path / "a.parquet")
    assert read_problems(tmp_path / "a.parquet") == [Problem("1", "q", "007", "s")]


def test_format_2_still_opens(tmp_path):
    names = "id question answer solution subset aliases supporting_ids supporting_titles"
    old = pa.table({name: [getattr(QUESTION, name)] for name in names.split()})
    pq.write_table(old.replace_schema_metadata({"cotrain_format": "2"}), tmp_path / "a.parquet")
    assert read_problems(tmp_path / "a.parquet") == [QUESTION]


def test_another_format_is_refused(tmp_path):
    pq.write_table(pa.table({"id": ["1"]}), tmp_path / "a.parquet")
    with pytest.raises(UserError, match="format none, expected 4"):
        read_problems(tmp_path / "a.parquet")
