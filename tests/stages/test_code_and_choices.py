"""Studies on programs and on multiple-choice questions, with a real model."""

import json

import pandas as pd
import pytest

from cotrain import sandbox
from cotrain.errors import UserError
from studies import folders, plan_of, run

ARMS = {
    "grpo": {"method": "grpo"},
    "tango": {"method": "tango", "options": {"warmup_steps": 1}},
    "magrpo": {"method": "magrpo", "options": {"turns": 1}},
}


def study(folder, model, rows, arms, changes=None, **data):
    (file := folder / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    own = {"policy.model": str(model), "policy.sft": None, "train.steps_per_round": 1}
    own["data"] = {"source": str(file), "validation_size": 2, "test_size": 2, **data}
    return plan_of(folder, own | (changes or {}), arms=arms, rounds=1)


def programs():
    return [
        {
            "prompt": f"Add {n}.",
            "code": f"def f(x):\n  return x + {n}",
            "test_list": [f"assert f(0) == {n}"],
        }
        for n in range(8)
    ]


def test_a_code_study_goes_from_sft_to_its_tables(tmp_path, model_folder, bubblewrap):
    sft = {"policy.sft": {"data": "generator", "steps": 1}}
    plan = study(tmp_path, model_folder, programs(), ARMS, sft, task="code")
    run(plan, through="evaluate")
    metrics = pd.read_csv(folders(plan, "collect_tables")[0] / "metrics.csv")
    accuracy = metrics[metrics.metric == "accuracy"]
    assert set(accuracy.arm) == set(ARMS) and not accuracy.value.any()  # it only knows sums
    assert not metrics.metric.str.startswith("majority").any()


def test_without_a_sandbox_a_code_study_starts_no_job(tmp_path, model_folder, monkeypatch):
    def refuse(settings):
        raise UserError("sandbox: none here")

    monkeypatch.setattr(sandbox, "check", refuse)
    plan = study(tmp_path, model_folder, programs(), ARMS, task="code")
    with pytest.raises(UserError, match="sandbox: none here"):
        for job in plan.jobs.values():
            job.spec().check_ready()


@pytest.mark.parametrize(
    ("method", "message"),
    [("ttrl", "cannot learn from 'vote' on this task"), ("cooper", "needs short answers")],
)
def test_programs_cannot_be_voted_on_or_shown_as_a_reference(
    tmp_path, model_folder, method, message
):
    with pytest.raises(UserError, match=message):
        study(tmp_path, model_folder, programs(), {"a": {"method": method}}, task="code")


def test_multiple_choice_serves_for_training_and_for_transfer(tmp_path, model_folder):
    def rows(first):
        choices = list("43210")
        return [
            {"question": f"a: {n} + 1 b: + 1", "choices": choices, "answer": "B"}
            for n in range(first, first + 8)
        ]

    (other := tmp_path / "other.json").write_text(json.dumps(rows(20)))
    changes = {
        "evaluation.datasets.other.source": str(other),
        "roles.generator.prompt": "{question} ",
    }
    plan = study(tmp_path, model_folder, rows(0), {"a": {"method": "grpo"}}, changes)
    run(plan, through="evaluate")
    graded = pd.concat(
        pd.read_parquet(f / "responses.parquet") for f in folders(plan, "score_turns")
    )
    assert graded.question.str.endswith("\nD. 1\nE. 0").all() and graded.question.nunique() == 12
    answered = graded.dropna(subset="final_answer")
    assert len(answered) and set(answered.final_answer) <= set("ABCDE")
    assert list(answered.correct) == list(answered.final_answer == "B")
