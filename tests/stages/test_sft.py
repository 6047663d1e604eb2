import json
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from cotrain.config.training import Compute
from cotrain.core.roles import Prompt
from cotrain.core.weights import Weights
from cotrain.engines.learning.supervised import Recipe, fine_tune
from cotrain.engines.models import ModelLoader
from cotrain.errors import NonFiniteError, UserError
from cotrain.process_group import ALONE
from studies import Killed, digests, folders, keys, kill_after_checkpoint, plan_of, run


def counts(plan):
    return json.loads((folders(plan, "train_sft")[-1] / "counts.json").read_text())


@pytest.mark.parametrize("micro_batch", [1, 2])
def test_the_loss_covers_the_target_and_its_end_token_only(model_folder, tmp_path, micro_batch):
    policy = ModelLoader().trainable(Weights(str(model_folder)), None, 0)
    pairs = [("4 4 4 4 ", "1 + 2"), ("0 ", "3")]
    examples = [policy.renderer.example(Prompt(p, "<think>"), f"<think>{t}") for p, t in pairs]
    losses = []
    for prompt, target in pairs:
        ids = torch.tensor(policy.tokenizer.encode(f"{prompt}<think>{target}<eos>"))
        logprobs = policy.model(ids[None]).logits[0].log_softmax(-1)
        losses += [-logprobs[at - 1, ids[at]].item() for at in range(-len(target.split()) - 1, 0)]
    recipe, compute = Recipe(1, 2, 1e-3, 0, "constant", 0), Compute(micro_batch=micro_batch)
    job = SimpleNamespace(compute=compute, world=ALONE)
    _, (logged,) = fine_tune(policy, examples, recipe, job, tmp_path)
    assert logged["loss"] == pytest.approx(sum(losses) / 6, abs=1e-4)


@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ("train_sft", {"policy.sft.steps": 8, "policy.sft.batch_size": 16}),
        (
            "train_sft",
            {"policy.sft.steps": 8, "policy.lora.dropout": 0.3, "compute.micro_batch": 2},
        ),
        ("pretrain", {"policy.lab.max_steps": 8, "policy.sft": None}),
    ],
)
def test_killed_tuning_resumes_bit_for_bit(results, monkeypatch, rule, changes):
    plan = plan_of(results, changes | {"compute.checkpoint_seconds": 0})
    run(plan, through="sft")
    expected = digests(plan, rule)
    kill_after_checkpoint(monkeypatch, 5)
    with pytest.raises(Killed):
        run(plan, through="sft", rerun=keys(plan, rule))
    entry = plan.entry(keys(plan, rule)[0])
    (entry.attempt.work / ".partial-6").mkdir()  # as a kill in the middle of saving leaves it
    run(plan, through="sft", rerun=keys(plan, rule))
    assert "resuming after step 5 of 8" in entry.log.read_text()
    assert digests(plan, rule) == expected


def test_a_cooldown_goes_on_from_pretraining_and_resumes_bit_for_bit(results, monkeypatch):
    changes = {"policy.lab.max_steps": 3, "policy.sft": None, "compute.checkpoint_seconds": 0}
    plain, cooled = (plan_of(results, changes | {"policy.lab.cooldown_steps": n}) for n in (0, 8))
    for plan in (plain, cooled):
        run(plan, through="sft")
    first, both = (
        pd.read_parquet(folders(plan, "pretrain")[0] / "steps.parquet") for plan in (plain, cooled)
    )
    assert list(both.step) == list(range(1, 12)) and both.loss.iloc[-1] < first.loss.min()
    expected = digests(cooled, "pretrain")
    kill_after_checkpoint(monkeypatch, 5)
    with pytest.raises(Killed):
        run(cooled, through="sft", rerun=keys(cooled, "pretrain"))
    run(cooled, through="sft", rerun=keys(cooled, "pretrain"))
    assert digests(cooled, "pretrain") == expected


def test_long_rows_are_dropped_and_counted_and_never_cut(results):
    plan = plan_of(results, {"policy.sft.max_length": 30})
    run(plan, through="sft")
    assert counts(plan)["dropped_too_long"] == counts(plan)["evaluator_rows"] > 0
    with pytest.raises(UserError, match=r"sft\.max_length: all \d+ rows are longer than 16"):
        run(plan_of(results, {"policy.sft.max_length": 16}), through="sft")


@pytest.mark.parametrize("data", ["generator", "evaluator", "mix"])
def test_each_kind_of_data_has_its_rows(results, data):
    plan = plan_of(results, {"policy.sft.data": data})
    run(plan, through="sft")
    critiques = sum(
        len(pd.read_parquet(f / "critiques.parquet")) for f in folders(plan, "write_critiques")
    )
    solutions = {"generator": 300 - 16 - 16, "evaluator": 0, "mix": critiques}[data]
    assert (counts(plan)["generator_rows"], counts(plan)["evaluator_rows"]) == (
        solutions,
        critiques,
    )


def test_lora_sft_saves_an_adapter_that_has_moved(results):
    plan = plan_of(results, {"policy.lora.rank": 2})
    run(plan, through="sft")
    adapter = load_file(folders(plan, "train_sft")[0] / "policy" / "adapter_model.safetensors")
    assert all("lora_" in name and tensor.any() for name, tensor in adapter.items())


def test_diverging_sft_stops(results):
    with pytest.raises(NonFiniteError):
        run(plan_of(results, {"policy.sft.learning_rate": 1e30}), through="sft")
