"""Claims, the count of FLOPs, its budget and the lab's worlds, in real studies."""

import math

import pandas as pd
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from cotrain.core.flops import Shape
from cotrain.core.turns import Completion
from cotrain.engines.sampling import local
from cotrain.errors import UserError
from cotrain.runtime.context import Context
from cotrain.selftest.models import save_random_model
from cotrain.store.atomic import read_json
from cotrain.training.session import Session
from studies import folders, keys, plan_of, run

# Torch's counter has no formula for the product that frozen weights take on some processors.
ONEDNN = {
    torch.ops.mkldnn._linear_pointwise: lambda x, weight, *_, **__: 2 * math.prod(x) * weight[0]
}


def test_a_count_by_hand():
    """Two completions of 3 tokens share a prompt of 2. That reads 6 tokens, in 17 pairs."""
    completions = [Completion("", "stop", [1, 2], [3, 4, 5])] * 2
    forward = 2 * 100 * 6 + 2 * 10 * 6 + 4 * 7 * 17
    assert Shape(100, 10, 7).forward(completions) == forward
    assert Shape(100, 10, 7).update(completions) == 3 * forward
    assert Shape(100, 10, 7, 5).update(completions) == 2 * 205 * 6 + 2 * 20 * 6 + 4 * 21 * 17


@pytest.mark.parametrize(
    "arm",
    [
        {"method": "grpo", "train": {"minibatches": 2}},
        {"method": "grpo", "policy": {"lora": {}}, "train": {"loss": {"kl": 0}}},
        {"method": "selfplay-1toN", "options": {"critiques": 2}},
        {
            "method": "tango",
            "options": {"warmup_steps": 0},
            "policies": {"evaluator": {"frozen": True}},
        },
        {"method": "prime", "options": {"min_accuracy": 0}},
    ],
    ids=["one role", "an adapter", "two roles", "a frozen verifier", "a scorer"],
)
def test_the_count_agrees_with_torchs(tmp_path, monkeypatch, arm):
    monkeypatch.setattr(local, "obstacle", lambda model: "torch cannot count the kernel's work")
    shape = {"hidden_size": 256, "intermediate_size": 768, "num_attention_heads": 4}
    model = save_random_model(tmp_path / "model", "llama", num_hidden_layers=4, **shape)
    (tmp_path / "own.py").write_text("def varied(problem, response): return len(response) % 3")
    changes = {"compute.gradient_checkpointing": False, "roles.evaluator.max_new_tokens": 8}
    arms = {"a": arm | {"rewards": {"generator": f"{tmp_path}/own.py:varied"}}}
    plan = plan_of(tmp_path, changes, policy={"model": model.base}, arms=arms, rounds=1)
    run(plan, through="data")
    job = plan.jobs[keys(plan, "train_round")[0]]
    session = Session(job.spec(), Context(plan, job.key))
    counter = FlopCounterMode(display=False, custom_mapping=ONEDNN)
    with session.open() as training, counter:
        training.learn(*session.play(training, 1))
    assert training.take_flops() == pytest.approx(counter.get_total_flops(), rel=0.1)


def test_arms_with_one_budget_are_compared_there_and_their_claims_are_decided(results):
    claims = [
        {
            "arm": "selfplay",
            "baseline": "grpo",
            "metric": "accuracy",
            "basis": "compute",
            "margin": 0.05,
        },
        {"arm": "grpo", "baseline": "start", "metric": "truncation_rate", "better": "lower"},
    ]
    changes = {
        "train.steps_per_round": 500,
        "train.problems_per_step": 1,
        "train.compute_budget": 1e9,  # so that even a step with updates costs under 5% of it
    }
    run(plan := plan_of(results, changes, claims=claims, rounds=1), through="evaluate")
    counts = [read_json(folder / "counts.json") for folder in folders(plan, "train_round")]
    assert all(1e9 <= own["flops"] < 1.05 * 1e9 for own in counts)
    assert 500 > counts[0]["step"] > 2 * counts[1]["step"]

    def table(name):
        return pd.read_csv(plan.folder / "tables" / f"{name}.csv", dtype={"holds": str})

    decided = table("claims")
    assert (
        " ".join(decided) == "arm baseline basis dataset role metric delta low high p seeds holds"
    )
    assert set(decided.holds) <= {"true", "false"}
    ends = table("runs").query("metric == 'accuracy'").set_index("arm")
    assert decided.delta[0] == pytest.approx(ends.end["selfplay"] - ends.end["grpo"])
    assert list(ends.flops) == [own["flops"] for own in counts]
    assert table("findings").topic.value_counts()["Claims"] == 2


def test_the_count_goes_on_across_rounds_whatever_the_batches(results):
    def flops(rounds, **compute):
        changes = {"train.steps_per_round": 4 // rounds} | {
            f"compute.{k}": v for k, v in compute.items()
        }
        run(plan := plan_of(results, changes, rounds=rounds, only_arms="grpo"))
        return read_json(folders(plan, "train_round")[-1] / "counts.json")["flops"]

    assert flops(1) == flops(2, micro_batch_tokens=40, sampling_batch=3) > 0


@pytest.mark.parametrize(
    ("claim", "named"),
    [
        ({"arm": "grpoo"}, "claims.0.arm: there is no arm 'grpoo'; did you mean 'grpo'"),
        ({"baseline": "tango"}, "claims.0.baseline: there is no arm 'tango'"),
        ({"baseline": "selfplay"}, "the arm itself"),
        ({"metric": "acuracy"}, "claims.0.metric: 'acuracy' .*did you mean 'accuracy'"),
        ({"metric": "balanced_accuracy"}, "not among the compared metrics of selfplay and grpo"),
        ({"metric": "pass@4"}, r"did you mean 'pass@[12]'"),
        ({"metric": "reward"}, "'reward' is not among"),
        ({"role": "judge"}, "claims.0.role"),
        ({"dataset": "gsm8k"}, "claims.0.dataset"),
        ({"baseline": "start", "basis": "compute"}, "the start has spent nothing"),
        ({"baseline": "sft", "basis": "tokens"}, "sft has no rounds"),
    ],
)
def test_a_claim_that_cannot_be_measured_is_refused(tmp_path, claim, named):
    usual = {"arm": "selfplay", "baseline": "grpo", "metric": "accuracy"}
    with pytest.raises(UserError, match=named):
        plan_of(tmp_path, {"arms.sft": {"method": "sft"}}, claims=[usual | claim])


def test_a_claim_finds_its_role_and_reruns_only_the_tables(tmp_path):
    claim = {
        "arm": "selfplay",
        "baseline": "start",
        "metric": "false_accept_rate",
        "better": "lower",
    }
    plain, plan = plan_of(tmp_path), plan_of(tmp_path, claims=[claim])
    (whole,) = plan.jobs[keys(plan, "collect_tables")[0]].spec().claims
    assert (whole.role, whole.dataset) == ("evaluator", "arithmetic")
    assert {plan.jobs[key].rule for key in plan.jobs.keys() - plain.jobs.keys()} == {
        "collect_tables",
        "render_report",
    }


def test_seeds_take_turns_among_worlds_which_differ(tmp_path):
    def planned(worlds):
        changes = {"policy.lab.worlds": worlds, "policy.lab.max_steps": 1, "policy.sft": None}
        return plan_of(tmp_path, changes, seeds=[4, 5, 6], only_arms="grpo", rounds=0)

    plan = planned([0, 7])
    first, second, third = (snapshot.weights("generator") for snapshot in plan.snapshots)
    assert first == third != second
    assert keys(planned([0]), "pretrain") == keys(plan, "pretrain")[:1]
    assert len(keys(planned("each"), "pretrain")) == 3
    with pytest.raises(UserError, match="would leave one unused"):
        plan_of(tmp_path, {"policy.lab.worlds": [0, 1]}, seeds=[10, 20])
    run(plan, through="data")
    assert (
        len({(f / "policy/model.safetensors").read_bytes() for f in folders(plan, "pretrain")}) == 2
    )
