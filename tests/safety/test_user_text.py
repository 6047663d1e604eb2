"""Model and user text stays text, in spreadsheets and in the report."""

import csv
import json
import re
from itertools import pairwise

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from cotrain.commands.cast import cast_of_model
from cotrain.commands.generate import generate_file
from cotrain.commands.grade import grade_file
from cotrain.config.data import Columns
from cotrain.data.files import read_table
from cotrain.data.spreadsheet import as_text, as_written
from cotrain.notebook import read, show
from studies import plan_of, run

FORMULAS = ["=1+1", "+A1", "-1/2", "@SUM(1)", "\t5", "\r5", " =1", "- 5", "-", "'=1", "''-x"]
PLAIN = ["-5", "+3", "-0.5", "-.5", "-1e-3", "-1,000", "-5%", "'-5", "'tis", "1-2", "a=b", ""]
MARKUP = "<img src=x onerror=alert(1)></pre></td><script>alert(2)</script> [link](x) $\\oops{$"


def cells(file):
    with file.open(newline="") as stream:
        return [cell for row in csv.reader(stream) for cell in row]


def formulas(file):
    return [c for c in cells(file) if re.match(r"[=+@\t\r-]", c) and not is_number(c)]


def is_number(cell):
    return re.fullmatch(r"-[\d.]+(e-\d+)?", cell)


def test_formulas_get_an_apostrophe_and_numbers_do_not():
    assert [as_text(cell) for cell in FORMULAS] == [f"'{cell}" for cell in FORMULAS]
    assert [as_text(cell) for cell in PLAIN] == PLAIN


@given(st.text("'=+-@\t\r 5.a"))
def test_reading_undoes_it(cell):
    assert as_written(as_text(cell)) == cell


def test_a_users_own_file_is_read_as_it_is(tmp_path):
    (tmp_path / "q.csv").write_text("question,answer\n'+' means?,plus\n")
    assert read_table(tmp_path / "q.csv").rows[0]["question"] == "'+' means?"


def test_a_generated_file_has_no_formulas_and_gets_the_same_grades(tmp_path, model_folder):
    pairs = [("-1/2", "-1/2"), ("= 4", "4"), ("-5", "-5"), ("- so 3", "-3"), ("'+' gives 2", "2")]
    rows = [{"question": "=1", "answer": a, "response": r, "@note": "\r=2"} for r, a in pairs]
    files = [tmp_path / name for name in ("q.jsonl", "once.csv", "twice.csv")]
    files[0].write_text("\n".join(map(json.dumps, rows)))
    cast = cast_of_model(str(model_folder), chat=False, seed=0).limited(3)
    for source, output in pairwise(files):
        generate_file(source, output, cast, Columns(), samples=0, judge=True)
        assert not formulas(output) and "-5" in cells(output)
        assert list(grade_file(output)) == list(grade_file(files[0]))
    twice = read_table(files[2]).rows
    assert [{name: row[name] for name in rows[0]} for row in twice] == rows
    assert [row["correct"] for row in twice] == [row["new_correct"] for row in twice]
    assert [row["correct"] for row in twice] == ["True", "True", "True", "False", "True"]


@pytest.fixture(scope="module")
def reported(tmp_path_factory, model_folder):
    """Markup in the questions, the file's name and a sweep's levels."""
    folder = tmp_path_factory.mktemp("markup")
    questions = folder / "=1+1 <img src=x> $x$.jsonl"
    rows = ({"question": f"{n} {MARKUP}", "answer": f"{n}"} for n in range(20))
    questions.write_text("\n".join(map(json.dumps, rows)))
    prompts = ["=<img src=x>$\\oops{{$ {question}", "@a\r=b {question}"]
    arms = {"a": {"method": "sft", "sweep": {"roles.generator.prompt": prompts}}}
    changes = {
        "policy": {"model": str(model_folder), "sft": None},
        "report.notebooks": ["results", "curves", "sweeps", "transcripts", "details"],
    }
    plan = plan_of(
        folder / "results", changes, data={"source": str(questions)}, arms=arms, description=MARKUP
    )
    run(plan, through="report")
    return plan.folder


def test_the_tables_hold_no_formulas(reported):
    assert not [cell for file in reported.glob("tables/*.csv") for cell in formulas(file)]
    for name in ("metrics", "comparisons"):
        assert not [c for c in cells(reported / "tables" / f"{name}.csv") if c.startswith("'")]
    assert [level[0] for level in read(str(reported), "sweeps").level] == ["=", "@"]


def test_the_report_shows_markup_as_text_and_loads_nothing(reported):
    page = BeautifulSoup((reported / "report" / "index.html").read_text(), "html.parser")
    shown = page.find("summary")
    assert MARKUP in shown.text and shown.find_parent(class_="tex2jax_ignore")
    assert not page.select("script, link, iframe, [onerror]")
    assert {tag["src"][:14] for tag in page.select("[src]")} == {"data:image/png"}
    files = [tag["href"] for tag in page.select("[href]") if not tag["href"].startswith("#")]
    assert all(re.fullmatch(r"(figures|latex)/[a-z0-9-]+\.(pdf|tex)", file) for file in files)
    assert files and all((reported / "report" / file).is_file() for file in files)


def test_latex_shows_markup_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, escaped = "5% of a_b & $\\input{x}$", r"5\% of a\_b \& \$\textbackslash input\{x\}\$"
    show(pd.DataFrame({text: [text]}, index=[text]), text, f"../{text}")
    (file,) = tmp_path.glob("latex/*.tex")
    assert file.read_text().count(escaped) == 4
