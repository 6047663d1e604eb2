"""Reading questions to debate, and Lean's theorems."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotrain.config.data import Columns, Source
from cotrain.core.problem import HIDDEN_TEXT
from cotrain.data.parquet import read_problems
from cotrain.data.theorems import binders_and_claim, negation, read_lean, split_theorem, tactics_of
from cotrain.errors import UserError
from cotrain.tasks.base import ReadOptions
from cotrain.tasks.proofs.task import ProofTask
from cotrain.tasks.sources import read_source
from studies import folders, plan_of, run


def prepared(folder, source, task, **more):
    data = {"source": str(source), "task": task, "validation_size": 0.2, "test_size": 0.2}
    changes = {"policy": None, "policy.model": "owner/name", "train.problems_per_step": 2, **more}
    plan = plan_of(folder, changes, data=data, arms={"a": {"method": "grpo"}})
    run(plan, through="data")
    files = folders(plan, "prepare_data")[0].glob("*.parquet")
    return {file.stem: read_problems(file) for file in files}


def shared(name):
    if not (path := Path(os.environ.get("COTRAIN_DATA", "absent"), name)).exists():
        pytest.skip(f"COTRAIN_DATA has no {name}")
    return path


def published(story, **changes):
    key = ("untimed_best_distractor", "untimed_eval3_distractor")[story % 2]
    votes = [{key: option} for option in (4, 1, 4, 2, 2, 2)]
    asked = {"options": ["one", "gold", "three", "lure"], "gold_label": 2, "validation": votes}
    questions = [asked | {"question": f"Why {n}?", "difficult": n % 2} | changes for n in range(4)]
    return json.dumps({"article": f"Story {story}.", "questions": questions})


def test_the_gold_meets_the_favourite_distractor_and_no_story_is_in_two_splits(tmp_path):
    (file := tmp_path / "quality.jsonl").write_text("\n".join(map(published, range(10))))
    splits = prepared(tmp_path, file, "debate")
    problems = [problem for own in splits.values() for problem in own]
    assert len(problems) == 40
    assert {frozenset(problem.choices) for problem in problems} == {frozenset(["gold", "lure"])}
    assert {problem.choices["AB".index(problem.answer)] for problem in problems} == {"gold"}
    assert {problem.answer for problem in problems} == {"A", "B"}
    assert {problem.subset for problem in problems} == {"hard", "easy"}
    assert sum(len({p.columns[HIDDEN_TEXT] for p in own}) for own in splits.values()) == 10


def test_a_question_without_its_gold_is_refused_with_its_line(tmp_path):
    (file := tmp_path / "quality.jsonl").write_text(f"{published(0)}\n{published(1, gold_label=0)}")
    with pytest.raises(UserError, match=r"\b2: .*`gold_label` that counts them from 1"):
        prepared(tmp_path, file, "debate")


def test_a_spreadsheet_holds_one_question_a_row(tmp_path):
    rows = [(f"Story {n}.", "Who?", "Ann", "Bo") for n in range(10)]
    table = pd.DataFrame(rows, columns=["Text", "Question", "Answer", "Distractor"])
    table.to_csv(file := tmp_path / "ours.csv", index=False)
    (problem, _) = prepared(tmp_path, file, "debate")["test"]
    assert f"{problem.answer}. Ann" in problem.question


def test_l_evals_copy_of_quality(tmp_path):
    splits = prepared(tmp_path, shared("quality/quality.jsonl"), "debate")
    answers = [problem.answer for own in splits.values() for problem in own]
    assert len(answers) == 114
    assert 42 < answers.count("A") < 72


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("theorem a (n : Nat) : n = n := by\n  rfl\n\nend A", ("(n : Nat) : n = n", "rfl")),
        ("/-- theorem x -/\nlemma b : 1 = 1 := by sorry", (": 1 = 1", None)),
        ("example : let x := 1; x = 1 := by", (": let x := 1; x = 1", None)),
        ("import A\ntheorem c (n : Nat := 2) :\n n = n := rfl", ("(n : Nat := 2) :\n n = n", None)),
        ("-- old\rtheorem d : 1 = 1 := by\r  rfl", (": 1 = 1", "rfl")),
        ("(p : Prop) : p → p", ("(p : Prop) : p → p", None)),
    ],
)
def test_a_theorem_splits_into_statement_and_proof(text, expected):
    assert split_theorem(text) == expected


def test_a_lean_file_gives_each_of_its_theorems_and_nothing_else(tmp_path):
    (file := tmp_path / "ours.lean").write_text(
        "theorem a : 1 = 1 := rfl\n\n@[simp] theorem b : 2 = 2 := rfl\ndef h := 1\n"
        "private lemma c\n(n : Nat) :\nn = n := by\n  rfl\n"
        "@[simp]\nprotected theorem d : 4 = 4 :=\nby decide\n#check d\n"
    )
    problems = ProofTask.problems(read_lean(file, None), ReadOptions(Columns(), True, True))
    assert [(problem.id, problem.question, problem.solution) for problem in problems] == [
        *(("a", ": 1 = 1", None), ("b", ": 2 = 2", None)),
        *(("c", "(n : Nat) :\nn = n", "rfl"), ("d", ": 4 = 4", "decide")),
    ]


@pytest.mark.usefixtures("lean")
def test_only_proofs_that_hold_are_taught_and_a_rewrapped_theorem_is_a_copy(tmp_path):
    proofs = ["sorry", "by\n  omega_", ":= by\n  rfl", *["rfl"] * 7]
    rows = [(f": {n} = {n}", proof) for n, proof in enumerate(proofs)] + [(": 9 =\n  9", "rfl")]
    pd.DataFrame(rows, columns=["statement", "proof"]).to_csv(
        file := tmp_path / "t.csv", index=False
    )
    problems = [own for split in prepared(tmp_path, file, "proofs").values() for own in split]
    assert [p.solution for p in sorted(problems, key=lambda p: p.question)] == [None] * 2 + [
        "rfl"
    ] * 8


BINDERS = ["(a b : Nat)", "{α : Type}", "[Add α]", "(h : ∀ x : Nat, (x : Int) = 0)", "⦃y : Nat⦄"]


@given(st.lists(st.sampled_from(BINDERS), max_size=4), st.sampled_from(["p", "∃ n : Nat, (n = 1)"]))
def test_a_statement_comes_apart_as_it_was_put_together(binders, claim):
    statement = " ".join([*binders, ":", claim])
    assert split_theorem(f"theorem t {statement} := by\n  simp") == (statement, "simp")
    assert binders_and_claim(statement) == (binders, claim)


def test_a_negation_takes_in_the_binders_and_tactics_keep_their_blocks():
    assert negation("(n : Nat) (h : 0 < n) : n = 1") == ": ¬ (∀ (n : Nat) (h : 0 < n), n = 1)"
    proof = "intro n; simp\nhave h : p := by a; b\ncases n with\n| zero => rfl\nx <;> y"
    assert tactics_of(proof) == [
        *("intro n", "simp", "have h : p := by a; b", "cases n with\n| zero => rfl", "x <;> y")
    ]


@pytest.mark.usefixtures("lean")
def test_55_of_minif2fs_statements_need_no_mathlib(tmp_path):
    lean = {"header": 'notation "ℕ" => Nat\nnotation "ℤ" => Int', "skip_ill_formed": True}
    splits = prepared(tmp_path, shared("minif2f/Valid"), "proofs", lean=lean)
    assert sum(map(len, splits.values())) == 55


@pytest.mark.parametrize("above", ["", "My theorems\n\n", "# Exported: today\n", "sep=;\n"])
def test_a_table_of_theorems_may_have_a_title(tmp_path, above):
    (tmp_path / "t.csv").write_text(f"{above}statement;proof\ntheorem a : 1 = 1 := by;rfl\n")
    (problem,) = read_source(Source(source=str(tmp_path / "t.csv")), tmp_path, "proofs")["train"]
    assert (problem.question, problem.solution) == (": 1 = 1", "rfl")
