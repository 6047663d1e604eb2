import shutil
from types import SimpleNamespace

import pytest

from adapters import BOTH, save_adapter, save_base
from cotrain.doctor.disk import check_space, disk_use
from cotrain.doctor.memory import check_memory
from cotrain.doctor.needs import job_need
from cotrain.doctor.sizes import Sizes
from studies import keys, plan_of, run

P, A = 8_030_261_248, 41_943_040  # Llama 3 8B, and its adapter of rank 16


@pytest.fixture
def plan_8b(tmp_path, llama_8b):
    def plan(changes=(), **top_level):
        model = {"policy.model": str(llama_8b), "policy.sft": None}
        return plan_of(tmp_path, model | dict(changes), only_arms="grpo", **top_level)

    return plan


def need_of(plan, rule):
    return job_need(plan, plan.jobs[keys(plan, rule)[-1]], Sizes(plan))


def size_of(store, pattern):
    return sum(path.stat().st_size for path in store.glob(pattern) if path.is_file())


@pytest.mark.parametrize("lora", [None, {"rank": 64}])
def test_disk_agrees_with_a_real_run(results, lora):
    plan = plan_of(results, {"policy.lora": lora, "policy.sft.lora": None}, rounds=3)
    run(plan)
    estimate = disk_use(plan, Sizes(plan), plan.jobs)
    # A model this small has files whose headers count.
    weights = size_of(plan.store, "**/*polic*/**/*model.safetensors")
    assert estimate.weights == pytest.approx(weights, rel=0.05)
    optimizers = size_of(plan.store, "train_round/*/state/**/*")
    assert estimate.optimizers == pytest.approx(optimizers, rel=0.15)
    rollouts = size_of(plan.store, "train_round/*/rollouts.parquet")
    assert estimate.rollouts == pytest.approx(rollouts, rel=0.3)


def test_disk_of_full_tuning(plan_8b):
    plan = plan_8b({"compute.keep_checkpoints": 3}, rounds=5, seeds=[0, 1])
    use = disk_use(plan, Sizes(plan), plan.jobs)
    assert (use.weights, use.optimizers, use.checkpoints) == (10 * 4 * P, 6 * 8 * P, 2 * 12 * P)


@pytest.mark.parametrize(("free", "level"), [(23, "problem"), (25, "warning"), (37, "ok")])
def test_free_space_is_held_against_what_is_left_to_write(plan_8b, monkeypatch, free, level):
    plan = plan_8b()  # two rounds keep 24 bytes a parameter, and a checkpoint takes 12 more
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free * P))
    assert list(check_space(plan, Sizes(plan), plan.jobs))[-1].level == level
    assert list(check_space(plan, Sizes(plan), pending=[]))[-1].level == "ok"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 20 * P),
        ({"train.loss.kl": 0}, 16 * P),
        ({"policy.reference": "none"}, 16 * P),
        ({"policy.lora": {"rank": 16}}, 2 * P + 20 * A),
        ({"policy.lora": {"rank": 16}, "policy.sft": {"steps": 1}}, 2 * P + 20 * A),
        ({"policy.sft": {"lora": {"rank": 4}}}, 20 * P),
        ({"compute.sharding": "zero3", "resources.train_round": {"nodes": 2, "gpu": 5}}, 2 * P),
    ],
)
def test_a_rounds_state_follows_the_study(plan_8b, changes, expected):
    assert need_of(plan_8b(changes), "train_round").weights == pytest.approx(expected)


@pytest.mark.parametrize(("saved", "bases", "trained"), [(None, 1, 128), (BOTH, 2, 128 + 2 * 480)])
def test_a_users_adapter_is_counted_with_what_it_trains_and_copies(tmp_path, saved, bases, trained):
    base = save_base(tmp_path / "base", tied=False)
    save_adapter(base, tmp_path / "adapter", {"modules_to_save": saved})
    policy = {"model": str(tmp_path / "adapter"), "lora": {"rank": 2, "alpha": 4}}
    plan = plan_of(tmp_path, {"policy": policy}, only_arms="grpo")
    # Two embeddings, attention with its biases, the feed-forward layer and three norms.
    parameters = 2 * 15 * 32 + 4 * 33 * 32 + 3 * 16 * 32 + 3 * 32
    assert need_of(plan, "train_round").weights == 2 * bases * parameters + 20 * trained


def test_generation_is_traced_back_to_the_starting_model(plan_8b):
    plan = plan_8b({"compute.vllm.tensor_parallel": 2, "resources.models.gpu": 2})
    cache = 16 * (256 + 20) * 2**17
    expected = ((2 * P + cache) / 2 + 2e9) / 0.85
    assert need_of(plan, "generate_turns").gpu == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "gigabytes", "level"),
    [
        ({}, 80, "problem"),
        ({"policy.lora": {}}, 80, "ok"),
        ({"policy.lora": {}}, 40, "warning"),  # 16 GB of weights exceed vLLM's share
        ({"policy.lora": {}, "compute.sampler": "transformers"}, 40, "ok"),
    ],
)
def test_the_verdict_on_a_round(plan_8b, changes, gigabytes, level):
    plan = plan_8b(changes | {"resources.models.mem_mb": 64000})
    findings = check_memory(plan, Sizes(plan), gigabytes * 1e9)
    assert [f.level for f in findings if f.text.startswith("train_round of grpo")] == [level]


def test_offloading_must_fit_the_nodes_memory(plan_8b):
    offload = {"compute.sharding": "zero2", "compute.offload": True}
    plan = plan_8b(offload | {"resources.models": {"gpu": 4, "mem_mb": 128000}})
    findings = check_memory(plan, Sizes(plan), None)
    (warning,) = (f for f in findings if f.level == "warning" and "mem_mb" in f.text)
    # Moments of 64.2, 4 x 3 pinned buffers of 8 GiB, 8 processes of 3, 32.1 to save, 16.1 of files.
    assert "train_round: 239.5 GB" in warning.text


@pytest.mark.parametrize(("lora", "asleep", "files"), [(None, 0, 2 * P), ({}, 2 * P, 4 * A)])
def test_an_engine_adds_its_context_its_frozen_weights_and_its_files(plan_8b, lora, asleep, files):
    with_vllm, without = (
        need_of(plan_8b({"policy.lora": lora, "compute.sampler": sampler}), "train_round")
        for sampler in ("auto", "transformers")
    )
    assert with_vllm.learning - without.learning == 1e9
    assert with_vllm.host(8) - without.host(8) == 8 * (3e9 + asleep) + files
    assert (with_vllm.scratch, without.scratch) == (files, 0)


@pytest.mark.parametrize(("free", "level"), [(16e9, "warning"), (17e9, "ok")])
def test_tmpdir_must_hold_the_weights(plan_8b, monkeypatch, free, level):
    plan = plan_8b()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert [f.level for f in check_memory(plan, Sizes(plan), None) if "TMPDIR" in f.text] == [level]


def test_lora_on_the_head_is_counted_with_all_its_logits(plan_8b):
    packed, plain = (
        need_of(
            plan_8b({"policy.lora.targets": t, "compute.micro_batch_tokens": 1000}), "train_round"
        )
        for t in (["q_proj"], ["q_proj", "lm_head"])
    )
    chunk, block = 12 * 256 * 128256, 8 * 2**25
    whole = 6 * 1000 * 128256 + 3 * 1000**2
    assert plain.learning - packed.learning == pytest.approx(whole + chunk - block)
