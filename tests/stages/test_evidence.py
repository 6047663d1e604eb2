"""Cross-play, ProcessBench and sweeps, from the plan to the report."""

import json

import pandas as pd
import pytest

from cotrain.core.tags import format_critique, parse_verdict
from cotrain.errors import UserError
from cotrain.tasks.lab.flaws import Flaws
from studies import keys, plan_of, run

TANGO = {"method": "tango", "options": {"warmup_steps": 1}}


def table(plan, name):
    return pd.read_csv(plan.folder / "tables" / f"{name}.csv")


@pytest.mark.slow
def test_each_rounds_evaluator_meets_each_rounds_generator(results):
    frozen = TANGO | {"policies": {"evaluator": {"frozen": True}}}
    sweep = {"options.alpha.start": [0.5], "policy.lab.width": [32, 16]}
    arms = {"frozen": frozen, "t": TANGO | {"sweep": sweep}}
    changes = {
        "evaluation.crossplay.problems": 10,
        "policy.sft": None,
        "policy.optimizer.learning_rate": 0.01,
    }
    plan = plan_of(results, changes, arms=arms)
    assert len(keys(plan, "judge_turns")) == 2 * 2  # none for the frozen evaluator
    run(plan, through="report")
    cells = table(plan, "crossplay").query("metric == 'verdict_accuracy'")
    cells = cells.set_index(["arm", "evaluator_round", "generator_round"]).sort_index()
    assert len(cells) == 3 * 9 and set(cells.n) == {10 * 3}
    assert (cells.value["frozen"].unstack().nunique() == 1).all()

    # The last evaluator on the first generator, by another route.
    first, _, last = (s for s in plan.snapshots if s.arm == "t+0.5+32")
    graded = pd.read_parquet(plan.path(first.scores["arithmetic-validation"] / "responses.parquet"))
    judged = pd.read_parquet(plan.path(last.critiques["crossplay"] / "critiques-0.parquet"))
    both = judged.merge(graded.drop(columns="critique"), on=["problem_id", "kind", "index", "text"])
    true = both.critique.map(parse_verdict) == both.correct
    assert len(true) == 30 and cells.value["t+0.5+32", 2, 0] == pytest.approx(true.mean())

    sizes = table(plan, "models").set_index(["arm", "role"]).parameters
    # Two tables of 26 words; attention, a feed-forward of twice the width, and three norms.
    assert sizes["t+0.5+16", "generator"] == 2 * 26 * 16 + (4 + 6) * 16**2 + 3 * 16
    page = (plan.folder / "report" / "index.html").read_text()
    assert page.index("one seed only") < page.index("<table") < page.index("Cross-play")
    assert "Sweeps" in page and "stderr" not in page


def test_all_arms_evaluators_judge_the_responses_of_one_arm(results):
    arms = {
        "grpo": {"method": "grpo"},
        "frozen": TANGO | {"policies": {"evaluator": {"frozen": True}}},
        "tango": TANGO,
    }
    heard = "arithmetic-by-grpo"
    claim = {"arm": "tango", "baseline": "frozen", "metric": "balanced_accuracy", "dataset": heard}
    changes = {"evaluation.crossplay": {"problems": 0, "responses_of": ["grpo"]}}
    plan = plan_of(results, changes, arms=arms, rounds=1, claims=[claim])
    run(plan, through="report")
    last = {snapshot.arm: snapshot for snapshot in plan.snapshots}
    graded = pd.read_parquet(
        plan.path(last["grpo"].scores["arithmetic-test"] / "responses.parquet")
    )
    rows = table(plan, "metrics").query("dataset == @heard and metric == 'verdict_accuracy'")
    assert list(rows.arm) == ["frozen", "tango"]
    for arm, value in zip(rows.arm, rows.value, strict=True):
        file = plan.path(last[arm].critiques[f"{heard}-test"] / "critiques-0.parquet")
        both = pd.read_parquet(file).merge(graded, on=["problem_id", "kind", "index", "text"])
        true = both.critique_x.map(parse_verdict) == both.correct
        assert len(true) == 16 * 3 and value == pytest.approx(true.mean())
    assert table(plan, "claims").delta.notna().all()
    assert f"On {heard}, the evaluator of tango" in (plan.folder / "report/index.html").read_text()


def test_an_arm_that_learns_from_the_test_questions_is_declared(results):
    arm = {"method": "ttrl", "train": {"questions": "test"}}
    plan = plan_of(results, arms={"ttrl": arm}, rounds=1)
    run(plan, through="evaluate")
    last = plan.snapshots[-1]
    trained = pd.read_parquet(plan.path(last.training / "rollouts.parquet")).problem_id
    tested = pd.read_parquet(plan.path(last.scores["arithmetic-test"] / "responses.parquet"))
    assert trained.nunique() == 3 * 4 and set(trained) < set(tested.problem_id)
    findings = " ".join(table(plan, "findings").text)
    assert "ttrl trained on the test questions of arithmetic, without their answers" in findings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.questions": "test"}, "arms.grpo.train.questions: .* only without their answers"),
        ({"train.questions": "tset"}, "no test set 'tset'; did you mean 'test'"),
        ({"evaluation.crossplay.responses_of": ["gpro"]}, "no arm 'gpro'; did you mean 'grpo'"),
    ],
)
def test_test_answers_never_reach_training_and_unknown_names_are_refused(
    tmp_path, changes, message
):
    with pytest.raises(UserError, match=message):
        plan_of(tmp_path, changes)


def test_a_further_round_repeats_no_cross_play(tmp_path):
    two, three = (plan_of(tmp_path, rounds=n, arms={"a": TANGO}) for n in (2, 3))
    assert keys(three, "judge_turns")[:-1] == keys(two, "judge_turns")
    sparse = plan_of(tmp_path, {"evaluation.crossplay.every": 2}, rounds=5, arms={"a": TANGO})
    (crossplay,) = sparse.jobs[keys(sparse, "collect_tables")[0]].spec().crossplay
    assert sorted((judge.round, solver.round) for judge, solver, _ in crossplay.cells()) == [
        (row, column) for row in (0, 2, 4, 5) for column in (0, 2, 4, 5)
    ]


@pytest.mark.slow
def test_evaluators_are_scored_on_a_processbench_file(results, model_folder, tmp_path):
    (tmp_path / "sums.csv").write_text(
        "question,answer\n" + "".join(f"{n}?,{n}\n" for n in range(20))
    )
    rows = [
        {"problem": f"{n}?", "steps": ["é\nb", f"So {n}."], "label": n % 3 - 1} for n in range(9)
    ]
    (tmp_path / "labelled.json").write_text(json.dumps(rows))
    changes = {
        "policy": {"model": str(model_folder), "sft": None},
        "evaluation.processbench.mine": {"source": str(tmp_path / "labelled.json"), "problems": 8},
    }
    arms = {"a": TANGO, "whole": {"method": "sft"}}
    plan = plan_of(
        results, changes, data={"source": str(tmp_path / "sums.csv")}, rounds=1, arms=arms
    )
    run(plan, through="report")
    scored = table(plan, "results").query("dataset == 'mine'")
    assert set(scored.problems) == {8}
    assert scored.query("metric == 'first_error_f1'")[["arm", "round"]].to_numpy().tolist() == [
        ["a", 0],
        ["a", 1],
    ]
    assert "balanced_accuracy" in set(scored.query("arm == 'whole'").metric)
    stored = pd.read_parquet(plan.entry(keys(plan, "prepare_data")[1]).folder / "responses.parquet")
    assert "<think><step>é\nb</step><step>So 4.</step></think> <answer>4</answer>" in set(
        stored.text
    )
    assert "first-error F1" in (plan.folder / "report" / "index.html").read_text()


@pytest.mark.slow
def test_a_gameable_verifier_sets_off_the_warnings_and_a_true_reward_does_not(
    tmp_path, monkeypatch
):
    def likes_zero(flaws, response, chance):
        return format_critique("", "<answer>0<" in response)

    monkeypatch.setattr(Flaws, "critique", likes_zero)  # what the lab model is taught
    gamed = {"options": {"outcome_reward": "verifier"}, "policies": {"evaluator": {"frozen": True}}}
    arms = {"gamed": TANGO | gamed, "healthy": TANGO | {"options": {"step_rewards": "exact"}}}
    changes = {
        "policy": {"sft": None, "lab": {"layers": 2}, "optimizer": {"learning_rate": 2e-3}},
        "train": {"steps_per_round": 40, "problems_per_step": 16, "loss": {"kl": 0}},
    }
    plan = plan_of(tmp_path, changes, rounds=1, arms=arms)
    run(plan, through="evaluate")
    warnings = table(plan, "warnings")
    assert set(warnings.arm) == {"gamed"}
    assert {"one verdict only", "reward rises without accuracy"} <= set(warnings.warning)
    assert "The generator of gamed set off 'reward rises" in " ".join(table(plan, "findings").text)
