"""Every command that reads a user's file takes the encoding that its refusal asks for."""

import csv
import json

import pytest

from launch import cotrain


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes("question,answer,response\nСтолица?,Париж,Париж\n".encode("cp1251"))
    return path


@pytest.mark.parametrize(("command", "field"), [("data", "answer"), ("grade", "final_answer")])
def test_data_and_grade(file, command, field):
    refusal = cotrain(file.parent, command, file, succeeds=False)
    assert "line 2" in refusal and "--encoding" in refusal
    printed = cotrain(file.parent, command, file, "--encoding", "cp1251")
    assert json.loads(printed)[field] == "Париж"


@pytest.mark.slow
def test_generate(file, model_folder):
    output = file.with_name("judged.csv")
    flags = ["--model", model_folder, "--judge", "--max-new-tokens", 1, "--encoding", "cp1251"]
    cotrain(file.parent, "generate", file, "-o", output, *flags)
    (row,) = csv.DictReader(output.read_text(encoding="utf-8").splitlines())
    assert (row["answer"], row["correct"]) == ("Париж", "True")
