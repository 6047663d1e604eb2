from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, Gemma2Config, GPT2Config, Qwen3Config

from cotrain.config.policy import Lora
from cotrain.config.training import Compute
from cotrain.core.turns import Completion
from cotrain.doctor import formulas
from cotrain.doctor.formulas import Held, State
from cotrain.doctor.sizes import ModelSize
from cotrain.engines import devices
from cotrain.engines.learning import head
from cotrain.engines.learning.scorers import PlainScorer
from peaks import peak_bytes

MODEL = ModelSize(
    parameters=1000, layers=4, width=10, feed_forward=25, key_width=5, vocabulary=7, context=99
)
FULL = Held(MODEL, "base", trained=1000)
ADAPTER = Held(MODEL, "base", trained=10, is_adapter=True)
FROZEN = Held(MODEL, "base")


def anchored(policy):
    return replace(policy, has_reference=True)


def test_published_sizes(llama_8b):
    llama = ModelSize.of(AutoConfig.from_pretrained(llama_8b))
    assert llama.parameters == 8_030_261_248
    assert llama.adapter_parameters(Lora(rank=16)) == 41_943_040
    assert formulas.key_value_cache(llama, tokens=8192) == 2**30
    assert ModelSize.of(GPT2Config()).parameters == 124_439_808  # its embeddings are tied


@pytest.mark.parametrize("targets", ["all-linear", ["q_proj", "mlp.down_proj", "c_attn"]])
@pytest.mark.parametrize("kind", [Qwen3Config, GPT2Config])
def test_an_adapter_has_the_size_that_peft_gives_it(kind, targets):
    config = kind(vocab_size=50, hidden_size=32, num_hidden_layers=2, num_attention_heads=4)
    if kind is Qwen3Config:
        config.intermediate_size, config.num_key_value_heads = 48, 2
    lora = LoraConfig(r=3, target_modules=targets, fan_in_fan_out=kind is GPT2Config)
    real, _ = get_peft_model(
        AutoModelForCausalLM.from_config(config), lora
    ).get_nb_trainable_parameters()
    assert ModelSize.of(config).adapter_parameters(Lora(rank=3, targets=targets)) == real


@pytest.mark.parametrize(
    ("sharding", "gigabytes"), [("none", 120), ("zero2", 16.9), ("zero3", 2.1)]
)
def test_state_of_a_large_model_on_64_gpus(sharding, gigabytes):
    """Bytes a parameter: 16, then 2 + 16 / 64, then 18 / 64."""
    policy = Held(replace(MODEL, parameters=7_500_000_000), "base", trained=7_500_000_000)
    state = formulas.learner_state([policy], Compute(sharding=sharding), ranks=64)
    assert round(state.gpu / 1e9, 1) == gigabytes


@pytest.mark.parametrize(
    ("policies", "settings", "expected"),
    [
        ([anchored(FULL), FROZEN], {}, State(16000 + 4000 + 2000)),
        ([anchored(ADAPTER), ADAPTER, FROZEN], {}, State(2000 + 160 + 40 + 160)),
        ([ADAPTER, replace(ADAPTER, base="other")], {}, State(2 * 2160)),
        ([anchored(FULL)], {"sharding": "zero2"}, State(4000 + 4000)),
        ([anchored(FULL)], {"sharding": "zero2", "offload": True}, State(4000, 2000 + 3 * 1024)),
        ([anchored(ADAPTER), ADAPTER], {"sharding": "zero2"}, State(2000 + 60 + 80)),
        ([anchored(ADAPTER), ADAPTER], {"sharding": "zero3"}, State(3 * 2020 / 4 + 80)),
        ([anchored(FULL)], {"sharding": "zero3", "offload": True}, State(0, 3000 + 3 * 1024)),
    ],
)
def test_state_on_four_ranks(policies, settings, expected):
    assert formulas.learner_state(policies, Compute(**settings), ranks=4) == expected


def test_a_backward_pass():
    layer, inputs, logits = 2 * 1000 * 200, 4 * 1000 * 10, 8 * 1000 * 7
    lean = Compute(gradient_checkpointing=True)
    assert formulas.backward_pass(ADAPTER, lean, 1000) == layer + 4 * inputs + logits
    plain = Compute(gradient_checkpointing=False)
    assert formulas.backward_pass(ADAPTER, plain, 1000) == 4 * layer + logits
    assert formulas.backward_pass(FULL, plain, 1000) == 4 * layer + logits + 2000 + 4 * 70


WIDE = replace(MODEL, parameters=0, width=3584, feed_forward=0, layers=0, vocabulary=152_064)


def test_the_heads_gradient_is_counted_as_it_is_measured(monkeypatch):
    monkeypatch.setattr(devices, "uses_bf16", lambda: True)
    monkeypatch.setattr(head, "LOGITS_AT_ONCE", 1 << 25)
    with torch.device("meta"):
        weight = torch.nn.Parameter(torch.empty(152_064, 3584))
        hidden, targets = torch.empty(8192, 3584).requires_grad_(), torch.zeros(8192).long()
    peak = peak_bytes(lambda: head.ChunkedHead(weight)(hidden, targets, 1.0).sum().backward())
    counted = formulas.backward_pass(
        Held(WIDE, "base", 1), Compute(gradient_checkpointing=True), 8192
    )
    assert peak < counted < 1.1 * peak


@pytest.mark.parametrize("cap", [None, 30.0])
def test_the_plain_paths_logits_are_counted_as_they_are_measured(monkeypatch, cap):
    monkeypatch.setattr(devices, "uses_bf16", lambda: True)
    monkeypatch.setattr(head, "CHUNK", 16)
    monkeypatch.setattr(formulas, "LOGIT_CHUNK", 16)
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 2}
    config = Gemma2Config(vocab_size=20_000, final_logit_softcapping=cap, **shape)
    scorer = PlainScorer(AutoModelForCausalLM.from_config(config))
    completions = [Completion("", "stop", [3], [4] * 128)] * 2
    peak = peak_bytes(lambda: scorer(completions, 1.0).sum().backward())
    size = ModelSize.of(config)
    policy = Held(size, "base", size.parameters, packed=size.packed)
    assert 0.95 * peak < formulas.backward_pass(policy, Compute(), 256) < 1.5 * peak


@pytest.mark.parametrize(
    ("policy", "sharding", "expected"),
    [
        (anchored(FULL), "zero3", 0),
        (replace(anchored(FULL), merges=True), "zero3", 6000),
        (replace(anchored(FULL), merges=True), "none", 0),
        (anchored(ADAPTER), "zero2", 2000),
        (anchored(ADAPTER), "zero3", 4000),
    ],
)
def test_copies_on_the_host_while_loading(policy, sharding, expected):
    assert formulas.loading([policy, policy, FROZEN], Compute(sharding=sharding)) == expected


def test_zeros_sizes_are_deepspeeds_defaults():
    from deepspeed.runtime.zero.config import DeepSpeedZeroConfig

    zero, compute = DeepSpeedZeroConfig(), Compute(sharding="zero3")
    assert (
        formulas.zero_buckets([FULL, ADAPTER, FROZEN], compute) == 3 * 2 * zero.reduce_bucket_size
    )
    large = replace(FULL, trained=10**11)
    assert formulas.optimizer_step(large, compute, ranks=8) == 4 * zero.sub_group_size
    assert zero.max_live_parameters == formulas.GATHERED


def test_vllm_and_the_learner_each_fit_their_share():
    assert formulas.vllm_engine(MODEL, 100, tensor_parallel=2) == (2000 + 8000) / 2 + 2e9
    assert formulas.gpu_for_sharing(engine=20, learner=30, share=0.25) == 80
    assert formulas.gpu_for_sharing(engine=10, learner=45, share=0.25) == 60
