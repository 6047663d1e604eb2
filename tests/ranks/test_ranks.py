"""Real ranks on the CPU, under DDP and DeepSpeed, against one process."""

import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from launch import call
from studies import ROOT, digests, keys, plan_of, run

HERE = Path(__file__).parent
BACKENDS = {"ddp": {}, "zero2": {"sharding": "zero2"}, "zero3": {"sharding": "zero3"}}
LEAN = {"offload": True, "gradient_checkpointing": True}
LEAN_BACKENDS = {f"lean {name}": BACKENDS[name] | LEAN for name in ("zero2", "zero3")}
slow = pytest.mark.slow
COMPUTE = BACKENDS | LEAN_BACKENDS

# An adapter and a whole model. Both learn in steps 1 to 3, and then the judge is idle.
TWO_ROLES = {
    "method": "selfplay-1toN",
    "options": {"critiques": 3, "balance_classes": False},
    "roles": {"generator": {"policy": "solver"}, "evaluator": {"policy": "judge"}},
    "policies": {
        "solver": {"lora": {"rank": 3}, "sft": {"lora": None}},
        "judge": {"optimizer": {"max_grad_norm": 0.01, "weight_decay": 0.1}},
    },
    "train": {
        "steps_per_round": 5,
        "problems_per_step": 3,
        "samples": 3,
        "warmup": [{"learn": ["generator", "evaluator"], "steps": 3}],
        "cycle": [{"learn": ["generator"]}],
    },
}


def planned(results, compute, changes=None, **top_level):
    compute = {"checkpoint_seconds": 0, "micro_batch_tokens": 100, "micro_batch": 2} | compute
    return plan_of(results, {"compute": compute} | (changes or {}), **top_level)


def round_of(results, compute):
    return planned(results, compute, rounds=1, arms={"a": TWO_ROLES})


def on_ranks(plan, rule, ranks, succeeds=True, **rigs):
    """Runs the plan's last job of this rule. Returns its entry."""
    key = keys(plan, rule)[-1]
    variables = {f"RIG_{name.upper()}": str(value) for name, value in rigs.items()}
    command = [sys.executable, HERE / "rigged_job.py", plan.freeze(), key, "--gpus", ranks]
    environment = os.environ | variables | {"RIG_RULE": rule, "CUDA_VISIBLE_DEVICES": ""}
    output = call(command, plan.workdir, succeeds, env=environment, start_new_session=True)
    assert "Traceback" not in output, output[-6000:]
    return plan.entry(key)


def alone(plan, rule):
    """The same job's result in one process, moved out of the way."""
    run(plan, through="sft" if rule == "train_sft" else "train")
    folder = plan.entry(keys(plan, rule)[-1]).folder
    return Path(shutil.move(folder, plan.store.parent / "alone"))


def loaded(folder):
    """With plain transformers or peft."""
    kind = AutoPeftModelForCausalLM if list(folder.glob("adapter*")) else AutoModelForCausalLM
    return kind.from_pretrained(folder).state_dict()


def assert_same_round(found, expected):
    for policy in ("solver", "judge"):
        # A hundredth of one step's movement at most.
        pair = (loaded(folder / "policies" / policy) for folder in (found, expected))
        torch.testing.assert_close(*pair, atol=1e-5, rtol=0)
    texts = [pd.read_parquet(f / "rollouts.parquet").text.tolist() for f in (found, expected)]
    assert texts[0] == texts[1]
    # Adam hides a gradient's scale, but the logged norm shows it.
    steps = (pd.read_parquet(folder / "steps.parquet") for folder in (found, expected))
    pd.testing.assert_frame_equal(*steps, atol=1e-5, rtol=1e-3)


@slow
@pytest.mark.parametrize("backend", COMPUTE)
def test_two_ranks_train_two_roles_as_one_process_does_despite_a_kill(results, backend):
    expected = alone(round_of(results, {}), "train_round")
    plan = round_of(results, COMPUTE[backend])
    entry = on_ranks(plan, "train_round", 2, succeeds=False, kill_at=3)
    (checkpoint,) = entry.work.glob("checkpoint-*/policies/judge/*.safetensors")
    judge = load_file(checkpoint)
    on_ranks(plan, "train_round", 2)

    assert "resuming after step 3 of 5" in entry.log.read_text()
    assert_same_round(entry.folder, expected)
    idle = loaded(entry.folder / "policies" / "judge")
    assert all(tensor.equal(judge[f"weight/{name}"]) for name, tensor in idle.items())
    assert all(judge[f"exp_avg/{name}"].any() for name in idle)  # though it had momentum


@slow
@pytest.mark.parametrize("backend", ["ddp", "zero3"])
def test_two_ranks_take_minibatches_and_refills_as_one_process_does(results, backend):
    arm = {
        "method": "prime",
        "roles": {"generator": {"policy": "solver"}, "scorer": {"policy": "judge"}},
        "policies": {"solver": {}, "judge": {}},
        "train": {"minibatches": 2, "dynamic_sampling": True, "loss": {"objective": "gspo"}},
    }
    expected = alone(planned(results, {}, rounds=1, arms={"a": arm}), "train_round")
    plan = planned(results, COMPUTE[backend], rounds=1, arms={"a": arm})
    on_ranks(plan, "train_round", 2, succeeds=False, kill_at=2)
    assert_same_round(on_ranks(plan, "train_round", 2).folder, expected)


@slow
def test_a_checkpoint_resumes_on_other_ranks_and_micro_batches(results):
    stages = [("ddp", 1, 1), ("zero3", 3, 2), ("zero2", 1, 4), ("ddp", 2, None)]
    expected = alone(round_of(results, {}), "train_round")
    for number, (backend, ranks, kill_at) in enumerate(stages, 1):
        plan = round_of(results, COMPUTE[backend] | {"micro_batch_tokens": 45 * number})
        entry = on_ranks(plan, "train_round", ranks, succeeds=not kill_at, kill_at=kill_at)
    assert entry.log.read_text().count("resuming") == len(stages) - 1
    assert_same_round(entry.folder, expected)


@slow
@pytest.mark.parametrize("backend", COMPUTE)
def test_ranks_with_unequal_turns_or_none_agree_and_do_not_hang(model_folder, tmp_path, backend):
    script, output = HERE / "uneven_turns.py", tmp_path / "reports.json"
    command = [sys.executable, script, model_folder, json.dumps(COMPUTE[backend]), 2, output]
    call(command, tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    first, second = json.loads(output.read_text())
    expected = runpy.run_path(str(script))["learn"](model_folder, {})
    assert first == second
    assert first == [pytest.approx(step, rel=1e-3, abs=1e-6) for step in expected]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "lora", "then"),
    [
        ("ddp", None, "zero2"),
        ("zero3", {"rank": 3}, "zero3"),
        ("lean zero2", {"rank": 3}, "ddp"),
        ("lean zero3", None, "lean zero3"),
    ],
)
def test_sft_on_two_ranks_equals_one_process_despite_a_kill(results, backend, lora, then):
    # Two ranks do not divide a batch of 5.
    sft = {"policy.lora": lora, "policy.sft.batch_size": 5, "policy.sft.warmup_steps": 1}
    expected = alone(planned(results, {}, sft), "train_sft")
    on_ranks(planned(results, COMPUTE[backend], sft), "train_sft", 2, succeeds=False, kill_at=2)
    entry = on_ranks(planned(results, COMPUTE[then], sft), "train_sft", 2)
    assert "resuming after step 2 of 4" in entry.log.read_text()
    folders = entry.folder, expected
    torch.testing.assert_close(*(loaded(f / "policy") for f in folders), atol=5e-6, rtol=0)
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(f / "steps.parquet") for f in folders), rtol=1e-4
    )


def first_norm_in_float32(start, rollouts):
    """On the run's own critiques, since rounding can change what is sampled."""
    model = AutoModelForCausalLM.from_pretrained(start, dtype=torch.float32)
    turns = pd.read_parquet(rollouts).query("step == 1 and role == 'evaluator'")
    for turn in turns.itertuples():
        ids, count = torch.tensor([*turn.prompt_ids, *turn.token_ids]).long(), len(turn.token_ids)
        logprobs = model(ids[None]).logits[0, -count - 1 : -1].log_softmax(-1)
        mean = logprobs[range(count), ids[-count:]].mean()
        (float(turn.advantages[0]) * mean / len(turns)).backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).norm().item()


@slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_bf16_keeps_exact_weights_and_resumes_bit_for_bit(results, backend):
    plan = round_of(results, COMPUTE[backend])
    run(plan, through="sft")
    entry = on_ranks(plan, "train_round", 2, bf16=True)
    undisturbed = digests(plan, "train_round")
    steps = pd.read_parquet(entry.folder / "steps.parquet").set_index("metric")
    assert steps.loc["kl"].query("step == 1").value.tolist() == [0, 0]
    assert steps.loc["sampler_gap"].value.max() < 0.05
    start = plan.path(plan.snapshots[0].policies["judge"].base)
    exact = first_norm_in_float32(start, entry.folder / "rollouts.parquet")
    assert 1e-5 < abs(steps.loc["grad_norm"].value.iloc[1] / exact - 1) < 0.05  # only rounded
    # Token 2 is never read, so only weight decay moves its embedding: by 0.1 x 0.001, thrice.
    before, after = loaded(start), loaded(entry.folder / "policies" / "judge")
    assert {tensor.dtype for tensor in after.values()} == {torch.float32}
    name = "model.embed_tokens.weight"
    torch.testing.assert_close(after[name][2], before[name][2] * 0.9999**3, atol=0, rtol=1e-6)

    shutil.rmtree(entry.folder)
    on_ranks(plan, "train_round", 2, succeeds=False, kill_at=2, bf16=True)
    on_ranks(plan, "train_round", 2, bf16=True)
    assert digests(plan, "train_round") == undisturbed


@slow
@pytest.mark.parametrize("backend", ["zero2", "zero3"])
def test_a_bf16_checkpoint_is_sharded_as_it_is_and_tuned_in_float32(
    model_folder, tmp_path, backend
):
    start = Path(shutil.copytree(model_folder, tmp_path / "start"))
    AutoModelForCausalLM.from_pretrained(model_folder).bfloat16().save_pretrained(start)
    sft = {"data": "generator", "steps": 1, "learning_rate": 1e-5}  # far below bf16's resolution
    changes = {"policy.model": str(start), "policy.sft": sft}
    plan = planned(tmp_path / "results", COMPUTE[backend], changes, only_arms="grpo")
    run(plan, through="data")
    entry = on_ranks(plan, "train_sft", 2, bf16=True)
    before, after = loaded(start), loaded(entry.folder / "policy")
    for name, weight in after.items():  # Adam's first step is as large as the rate
        assert (weight - before[name].float()).abs().max().item() == pytest.approx(1e-5, rel=0.05)


@pytest.mark.slow
def test_generation_is_shared_among_ranks(results):
    plan = plan_of(results, rounds=0, only_arms="selfplay")
    run(plan, through="generate")
    expected = digests(plan, "generate_turns")
    shutil.rmtree(plan.entry(keys(plan, "generate_turns")[-1]).folder)
    entry = on_ranks(plan, "generate_turns", 2)
    assert entry.log.read_text().count("cpu, 1 threads") == 2
    assert digests(plan, "generate_turns") == expected


@slow
def test_a_configuration_error_on_ranks_is_a_refusal_without_a_traceback(results):
    plan = plan_of(results, {"policy.lora.targets": ["no_such_layer"], "policy.sft": None})
    key = keys(plan, "train_round")[0]
    command = [sys.executable, ROOT / "scripts" / "train_round.py", plan.freeze(), key, "--gpus", 2]
    output = call(command, plan.workdir, succeeds=False)
    assert "lora.targets" in output and "Traceback" not in output
    assert plan.entry(key).refusal.exists()
