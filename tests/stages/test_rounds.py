import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from cotrain.engines.learning import learner
from cotrain.errors import NonFiniteError
from studies import Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run

TWO = {"generator": {"policy": "solver"}, "evaluator": {"policy": "judge"}}
LORA = {"lora": {"rank": 2}, "sft": {"lora": None}}
ARMS = {
    "shared weights": {"method": "selfplay-1toN", "options": {"critiques": 2}},
    "an adapter each": {
        "method": "selfplay-1to1",
        "roles": TWO,
        "policies": {"solver": LORA, "judge": LORA},
    },
    "separate models": {
        "method": "selfplay-1to1",
        "roles": TWO,
        "policies": {"solver": {"reference": "previous"}, "judge": {}},
    },
}


def table(plan, name):
    return pd.concat(pd.read_parquet(f / f"{name}.parquet") for f in folders(plan, "train_round"))


def curve(plan, role, metric):
    return table(plan, "steps").query("role == @role and metric == @metric").value.tolist()


def optimiser_states(plan):
    files = sorted(folders(plan, "train_round")[-1].glob("state/policies/*/*.safetensors"))
    assert files
    return list(map(load_file, files))


@pytest.mark.parametrize("arm", ARMS)
def test_a_killed_round_resumes_bit_for_bit(results, monkeypatch, arm):
    # 268 problems make an epoch of four steps, so the kill falls in the second epoch.
    changes = {"train.problems_per_step": 60, "train.samples": 2, "compute.checkpoint_seconds": 0}
    plan = plan_of(results, changes, arms={"a": ARMS[arm]})
    run(plan)
    expected = digests(plan, "train_round"), optimiser_states(plan)

    kill_after_checkpoint(monkeypatch, 5)
    with pytest.raises(Killed):
        run(plan, rerun=keys(plan, "train_round"))
    run(plan, rerun=keys(plan, "train_round"))

    assert "resuming after step 2 of 3" in plan.entry(keys(plan, "train_round")[1]).log.read_text()
    assert digests(plan, "train_round") == expected[0]
    torch.testing.assert_close(optimiser_states(plan), expected[1], atol=0, rtol=0)
    assert not table(plan, "steps").duplicated(["step", "role", "metric"]).any()


def test_where_a_round_ends_makes_no_difference(results):
    arms = {"a": ARMS["shared weights"]}
    plans = [
        plan_of(results, {"train.steps_per_round": 6 // n}, rounds=n, arms=arms) for n in (1, 3)
    ]
    for plan in plans:
        run(plan)
    last = [
        folders(plan, "train_round")[-1] / "policies/shared/model.safetensors" for plan in plans
    ]
    assert last[0].read_bytes() == last[1].read_bytes()


def test_samples_differ_between_steps_rounds_and_seeds(results):
    everything_at_once = {"steps_per_round": 2, "problems_per_step": 268, "samples": 2}
    standing_still = {"train": everything_at_once, "policy.optimizer.learning_rate": 1e-30}
    plan = plan_of(results, standing_still, seeds=[0, 1], only_arms="grpo")
    run(plan)
    steps = [
        tuple(step.sort_values("id").text)
        for folder in folders(plan, "train_round")
        for _, step in pd.read_parquet(folder / "rollouts.parquet").groupby("step")
    ]
    assert len(set(steps)) == len(steps) == 8


def test_every_step_logs_each_role_and_keeps_its_rollouts(results):
    plan = plan_of(results, {"train.temperature": 0.7}, only_arms="selfplay")
    run(plan)
    steps, rollouts = table(plan, "steps"), table(plan, "rollouts")
    wanted = {"reward", "kl", "entropy", "length", "truncated", "parse_failure", "tokens"}
    logged = steps.groupby(["step", "role"]).metric.agg(set)
    assert len(logged) == 6 * 2 and all(wanted <= names for names in logged)
    assert rollouts.role.value_counts().to_dict() == {"generator": 6 * 16, "evaluator": 6 * 32}
    assert (rollouts.policy_version == rollouts.step - 1).all()
    assert rollouts.token_ids.map(len).sum() == steps.query("metric == 'tokens'").value.sum()
    # The sampler serves the weights of this very step.
    assert steps.query("metric == 'sampler_gap'").value.max() < 1e-4


@pytest.mark.parametrize("tuning", [{"lora": {"rank": 2}}, {"sft": {"lora": {"rank": 2}}}])
def test_the_reference_is_the_sft_adapter_in_every_round(results, tuning):
    policy = {"sft": {"learning_rate": 0.01} | tuning.get("sft", {}), "lora": tuning.get("lora")}
    kl = {}
    for name in ("start", "previous"):
        arm = {"method": "grpo", "policy": policy | {"reference": name}}
        plan = plan_of(results, rounds=3, arms={"a": arm})
        run(plan)
        kl[name] = curve(plan, "generator", "kl")[::3]  # at the first step of each round
    assert kl["start"][0] < 1e-9 and min(kl["start"][1:]) > 1e-6
    assert max(kl["previous"]) < 1e-9


def test_the_schedule_says_who_learns_and_a_frozen_policy_never_does(results):
    cycle = [{"learn": ["generator"], "steps": 2}, {"learn": ["evaluator"]}]
    plan = plan_of(results, {"train.cycle": cycle}, arms={"a": ARMS["separate models"]})
    run(plan)
    versions = table(plan, "rollouts").groupby(["role", "step"]).policy_version.first()
    assert versions["generator"].tolist() == [0, 1, 2, 2, 3, 4]
    assert versions["evaluator"].tolist() == [0, 0, 0, 1, 1, 1]
    assert curve(plan, "evaluator", "kl")[:3] == [0, 0, 0]

    frozen = {"arms.a.policies.judge.frozen": True}
    plan = plan_of(results, frozen, arms={"a": ARMS["separate models"]})
    run(plan)
    assert plan.snapshots[-1].policies["judge"] == plan.snapshots[0].policies["judge"]
    assert [p.name for p in folders(plan, "train_round")[-1].glob("policies/*")] == ["solver"]


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(results, monkeypatch):
    plan = plan_of(results, {"compute.checkpoint_seconds": 0}, rounds=1, only_arms="grpo")
    healthy, factors = learner.token_losses, iter([1, 1, torch.nan])
    monkeypatch.setattr(learner, "token_losses", lambda *given: healthy(*given) * next(factors))
    with pytest.raises(NonFiniteError):
        run(plan)
    entry = plan.entry(keys(plan, "train_round")[0])
    assert entry.record() is None
    assert [path.name for path in entry.work.glob("checkpoint-*")] == ["checkpoint-000000002"]
    monkeypatch.undo()
    run(plan)
    assert len(curve(plan, "generator", "loss")) == 3


@pytest.mark.parametrize("lora", [None, {"rank": 2}])
def test_an_outside_checkpoint_is_evaluated_or_trained_on(results, tmp_path, lora):
    source = plan_of(results, {"policy.lora": lora}, rounds=1, only_arms="grpo")
    run(source, through="generate")
    checkpoint = folders(source, "train_round")[0] / "policies" / "shared"
    policy = {"model": str(checkpoint), "sft": None, "lora": lora}
    arms = {
        "looked-at": {"method": "sft", "policy": policy, "roles": {"evaluator": None}},
        "trained": {"method": "grpo", "policy": policy},
    }
    plan = plan_of(tmp_path / "elsewhere", rounds=1, arms=arms)
    run(plan, through="generate")
    assert not keys(plan, "pretrain") and not keys(plan, "train_sft")
    assert digests(plan, "generate_turns")[:2] == digests(source, "generate_turns")[2:]
    assert curve(plan, "generator", "kl")[0] == 0
