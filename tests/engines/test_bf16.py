"""A GPU's precision. `make test-gpu` runs these on CUDA, and `make test` on the CPU."""

import pytest
import torch

from architectures import FAST, disturb, save_random_model
from cotrain.config.policy import Lora, Optimizer
from cotrain.config.training import Compute, Train
from cotrain.core.roles import Prompt
from cotrain.core.turns import Request, Turn
from cotrain.core.weights import Weights
from cotrain.engines import attention, devices
from cotrain.engines.learning import scorers
from cotrain.engines.learning.learner import Learner
from cotrain.engines.learning.recompute import recompute_activations
from cotrain.engines.learning.scorers import PackedScorer, PlainScorer
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling.local import TransformersSampler
from cotrain.errors import UserError
from cotrain.store.parquet import read_rows
from studies import folders, plan_of, run

pytestmark = pytest.mark.gpu

QUESTIONS = ["1 + 2 - 4 + 3 - 1 + 0 - 2", "3", "0 + 4 + 1"]
REQUESTS = [Request("p", Prompt(QUESTIONS[n % 3]), "</answer>", 3 + n, 1.0, n) for n in range(12)]
KERNELS = [attention.attend, *[attention.attend_varlen] * devices.uses_bf16()]


@pytest.fixture(autouse=True)
def _bf16(monkeypatch):
    if not devices.on_gpu():
        monkeypatch.setattr(devices, "uses_bf16", lambda: True)


def load(folder, model_folder, lora):
    loader = ModelLoader()
    policy = loader.trainable(Weights(str(folder)), lora, 0)
    policy.tokenizer = loader.frozen(Weights(str(model_folder))).tokenizer
    return policy


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("lora", [Lora(rank=4), None], ids=["lora", "full"])
@pytest.mark.parametrize("name", FAST)
def test_sampler_packed_and_plain_paths_agree(
    model_folder, tmp_path, monkeypatch, name, lora, kernel
):
    monkeypatch.setattr(scorers, "kernel_for", lambda *shape: kernel)
    folder = save_random_model(name, model_folder, tmp_path, torch.bfloat16)
    plain, packed = (disturb(load(folder, model_folder, lora)) for _ in range(2))
    completions = TransformersSampler(plain, 8).sample(REQUESTS)
    sampled = torch.tensor([value for c in completions for value in c.logprobs])
    recompute_activations(packed.model)
    gradients = []
    for policy, scorer in ((plain, PlainScorer), (packed, PackedScorer)):
        logprobs = scorer(policy.model)(completions, 1.0).cpu()
        assert (logprobs - sampled).abs().mean() < 0.05
        (logprobs * torch.linspace(-1, 2, len(logprobs))).sum().backward()
        gradients.append(torch.cat([p.grad.flatten() for p in policy.trainable().values()]))
    assert (gradients[0] - gradients[1]).norm() < 0.1 * gradients[0].norm()


@pytest.mark.parametrize("lora", [Lora(rank=4), None], ids=["lora", "full"])
def test_kl_starts_at_zero_and_tiny_updates_are_not_rounded_away(model_folder, lora):
    loader, start = ModelLoader(), Weights(str(model_folder))
    policy, reference = loader.trainable(start, lora, 0), loader.reference(start, lora)
    learner = Learner(policy, reference, Optimizer(learning_rate=1e-6), Train(), Compute())
    before = {name: weight.clone() for name, weight in policy.trainable().items()}
    completions = TransformersSampler(policy, 8).sample(REQUESTS)
    turns = [Turn("t", "p", "r", *pair) for pair in zip(REQUESTS, completions, strict=True)]
    credit = {t: [(-1.0) ** n] * len(t.completion.token_ids) for n, t in enumerate(turns)}
    assert learner.learn({"r": credit})["r"]["kl"] < 1e-6
    moved = [(weight - before[name]).abs().max() for name, weight in policy.trainable().items()]
    assert max(moved).item() == pytest.approx(1e-6, rel=0.2)


@pytest.mark.skipif(devices.on_gpu(), reason="the setting is for jobs without a GPU")
def test_a_round_on_a_cpu_takes_bf16_only_where_the_processor_has_it(results, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(devices, "_cpu_bf16", False)  # so that it is put back
    plan = plan_of(results, {"compute.cpu_bf16": True}, only_arms="grpo", rounds=1)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "amx_bf16": False})
    with pytest.raises(UserError, match="no bf16 instructions"):
        run(plan)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    run(plan)
    steps = read_rows(folders(plan, "train_round")[0] / "steps.parquet")
    assert 1e-4 < max(row["value"] for row in steps if row["metric"] == "sampler_gap") < 0.05
