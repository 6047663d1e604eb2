"""A few unusable rows are skipped, counted and listed, and many are refused."""

import json
import os
import subprocess
import sys

import pytest

from cotrain.data.parquet import read_problems
from cotrain.data.table import Table
from cotrain.errors import UserError
from studies import folders, keys, plan_of, run

KINDS = {
    "maths": ({"answer": "4"}, {"answer": ""}, {}),
    "search": ({"answer": "Ada"}, {"answer": "#REF!"}, {"layout": "qa"}),
    "own": ({"answer": "Ada"}, {"question": ""}, {"layout": "verbatim"}),
    "choices": ({"options": ["x", "y"], "answer": "A"}, {"options": ["x", "x"]}, {}),
    "programs": ({"test_list": ["assert f()"]}, {"test_list": []}, {"layout": "code"}),
    "reading": ({"context": "Ada ran.", "answer": "Ada"}, {"context": ""}, {"layout": "reading"}),
}


def rows_of(kind, count, flawed):
    good, flaw, _ = KINDS[kind]
    return [
        {"question": f"q{n}"} | good | (flaw if n in flawed else {}) for n in range(1, count + 1)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_twentieth_is_skipped_and_more_are_refused(read_rows, caplog, kind):
    options, skipped = KINDS[kind][2], []
    assert len(read_rows(rows_of(kind, 40, {3, 40}), skipped=skipped, **options)) == 38
    assert [fault.split(", ")[1].split(":")[0] for fault in skipped] == ["line 3", "line 40"]
    assert "skipped 2 of 40 rows" in caplog.text
    assert all(fault in caplog.text for fault in skipped)
    with pytest.raises(UserError, match=r"(?s)at most 2 may.*line 3: .*line 7: .*line 40: "):
        read_rows(rows_of(kind, 40, {3, 7, 40}), **options)


def test_a_wrong_column_is_refused_without_reading_every_row(read_rows):
    with pytest.raises(UserError, match="71 of the 71 rows") as refusal:
        read_rows(rows_of("own", 1000, range(1001)), layout="verbatim")
    assert len(str(refusal.value).splitlines()) == 21


def test_a_table_that_is_copied_row_by_row_skips_nothing():
    def read_row(row):
        if row["n"] == 50:
            raise UserError("it is flawed")

    with pytest.raises(UserError, match=r"^a, row 51: it is flawed$"):
        list(Table("a", ["n"], [{"n": n} for n in range(100)]).read(read_row))


def test_cotrain_data_prints_utf8_and_the_skipped_rows_in_any_locale(tmp_path):
    lines = ["question,answer", ",1", *(f"Столица {n}?,Париж" for n in range(20))]
    (tmp_path / "a.csv").write_bytes("\n".join(lines).encode("cp1251"))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "cotrain.cli", "data", "a.csv", "--encoding", "windows-1251"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | ascii_only, capture_output=True, check=True
    )
    assert [json.loads(line)["answer"] for line in done.stdout.splitlines()] == ["Париж"] * 20
    assert b"a.csv, line 2: the question" in done.stderr


def test_the_job_counts_what_it_skips_whether_or_not_arms_need_answers(tmp_path):
    lines = ["question,answer", "Café?,", *(f"Café {n}?,{n}" for n in range(20))]
    (tmp_path / "a.csv").write_bytes("\n".join(lines).encode("cp1252"))
    data = {"source": str(tmp_path / "a.csv"), "encoding": "cp1252"}
    results = []
    for labels in ("gold", "vote"):
        arms = {"arm": {"method": "grpo", "train": {"labels": labels}}}
        plan = plan_of(tmp_path / labels, {"policy.model": "owner/name"}, data=data, arms=arms)
        run(plan, through="data")
        [folder] = folders(plan, "prepare_data")
        counts = json.loads((folder / "counts.json").read_text())
        assert (counts["read"], counts["skipped"]) == (20, 1)
        results.append((keys(plan, "prepare_data"), read_problems(folder / "train.parquet")))
    assert results[0] == results[1]
    assert all(problem.question.startswith("Café") for problem in results[0][1])
