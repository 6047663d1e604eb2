"""A study that cannot learn is refused, and an arm that did not learn is not compared."""

import pandas as pd
import pytest

from cotrain.errors import UserError
from cotrain.runtime.context import Context
from cotrain.runtime.room import check_ahead
from studies import folders, keys, plan_of, run

SMALL = {"evaluation": {"validation_problems": 4, "test_problems": 4}}
MUTE = {"max_new_tokens": 1}  # too few for an answer or a verdict, so all rewards are equal


def table(plan, name):
    return pd.read_csv(plan.folder / "tables" / f"{name}.csv")


@pytest.mark.parametrize("role", ["generator", "evaluator"])
@pytest.mark.parametrize("rounds", [0, 1])
def test_prompts_that_leave_no_room_stop_the_first_job(results, role, rounds):
    changes = {f"roles.{role}.max_context_tokens": 12, "policy.sft": None}
    plan = plan_of(results, changes, only_arms="selfplay", rounds=rounds)
    with pytest.raises(UserError, match=rf"roles\.{role}: .* context of 12; .* max_context_tokens"):
        run(plan, through="train" if rounds else "generate")
    assert not list(results.glob("store/*/*/work/*.parquet"))


def test_that_shows_before_sft_has_run(results):
    changes = {"roles.generator.max_context_tokens": 12, "policy.sft.steps": 99}
    plan = plan_of(results, changes, only_arms="grpo")
    (sft,) = keys(plan, "train_sft")
    spec = plan.jobs[sft].spec()
    with pytest.raises(UserError, match="no room to respond"):
        check_ahead(spec.start, spec.data, Context(plan, sft))


@pytest.mark.slow
def test_an_evaluator_without_room_for_the_responses_gets_no_rates(results):
    # Its prompt holds the question and a probe, but no real response.
    arm = {"method": "sft", "roles": {"evaluator": {"max_context_tokens": 17}}}
    plan = plan_of(results, SMALL, arms={"a": arm}, report={"notebooks": ["evaluator"]})
    run(plan, through="report")
    measured = table(plan, "metrics").query("role == 'evaluator'").groupby("metric").value.min()
    assert set(measured.index) == {"overflow_rate", "probe_acceptance", "probe_no_verdict_rate"}
    assert measured["overflow_rate"] == 1 and table(plan, "crossplay").empty
    assert table(plan, "warnings").warning.tolist() == ["prompts too long"]


@pytest.mark.slow
def test_arms_that_never_learned_are_reported_in_place_of_their_comparisons(results):
    tango = {"method": "tango", "options": {"warmup_steps": 1}, "roles": {"evaluator": MUTE}}
    arms = {
        "sft": {"method": "sft"},
        "mute": {"method": "grpo", "roles": {"generator": MUTE}, "policy": {"sft": None}},
        "half": tango,
        "apart": {"method": "grpo", "policy": {"sft": None}},
    }
    plan = plan_of(results, SMALL, arms=arms, rounds=1, seeds=[0, 1])
    run(plan, through="evaluate")
    warned = table(plan, "warnings").query("warning == 'never learned'")
    assert warned.groupby(["arm", "role"]).size().to_dict() == {
        ("half", "evaluator"): 2,
        ("mute", "generator"): 2,
    }
    compared = table(plan, "comparisons")
    assert "mute" not in {*compared.arm, *compared.baseline}
    assert set(compared.query("arm == 'half'").role) == {"generator"}
    log = (folders(plan, "train_round")[0] / "log.txt").read_text()
    assert log.count("no turn of generator has an advantage") == 1 and "step 1: no turn" in log

    found = table(plan, "findings")
    assert found.query("topic == 'Not compared'").text.str.split(",").str[0].tolist() == [
        "The generator of mute never learned",
        "The evaluator of half never learned",
    ]
    assert "All 2 seeds of sft have the same weights" in found.text[0]
    assert table(plan, "results").groupby("arm").seeds.max().to_dict() == {
        "sft": 1,
        **dict.fromkeys(("mute", "half", "apart"), 2),
    }
    pairs = found.query("topic == 'Between arms'").text
    assert {text.split(" on ")[0]: "starting weights" in text for text in pairs} == {
        "half against sft": False,
        "apart against sft": True,
        "apart against half": True,
    }
