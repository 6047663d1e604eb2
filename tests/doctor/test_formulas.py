from dataclasses import replace

import pytest
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, GPT2Config, Qwen3Config

from cotrain.config.policy import Lora
from cotrain.config.training import Compute
from cotrain.doctor import formulas
from cotrain.doctor.formulas import Held, State
from cotrain.doctor.sizes import ModelSize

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
        ([anchored(FULL)], {"sharding": "zero2", "offload": True}, State(4000 + 1000, 3000)),
        ([anchored(ADAPTER), ADAPTER], {"sharding": "zero2"}, State(2000 + 60 + 80)),
        ([anchored(ADAPTER), ADAPTER], {"sharding": "zero3"}, State(3 * 2020 / 4 + 80)),
        ([anchored(FULL)], {"sharding": "zero3", "offload": True}, State(1000, 3000 + 1000)),
    ],
)
def test_state_on_four_ranks(policies, settings, expected):
    assert formulas.learner_state(policies, Compute(**settings), ranks=4) == expected


def test_a_backward_pass():
    layer, inputs, logits = 2 * 1000 * 200, 4 * 1000 * 10, 12 * 256 * 7
    lean = Compute(gradient_checkpointing=True)
    assert formulas.backward_pass(ADAPTER, lean, 1000) == layer + 4 * inputs + logits
    plain = Compute(gradient_checkpointing=False)
    assert formulas.backward_pass(ADAPTER, plain, 1000) == 4 * layer + logits
    assert formulas.backward_pass(FULL, plain, 1000) == 4 * layer + logits + 2000


def test_vllm_and_the_learner_each_fit_their_share():
    assert formulas.vllm_engine(MODEL, 100, tensor_parallel=2) == (2000 + 8000) / 2 + 2e9
    assert formulas.gpu_for_sharing(engine=20, learner=30, share=0.25) == 80
    assert formulas.gpu_for_sharing(engine=10, learner=45, share=0.25) == 60
