"""A real vLLM engine, on whichever device it was built for."""

import json
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec

import pandas as pd
import pytest
import torch
from transformers import AutoConfig, AutoTokenizer

from adapters import KINDS, save_adapter, save_base
from architectures import disturb, save_random_model
from cotrain.config.policy import Lora, Optimizer
from cotrain.config.training import Compute, Train
from cotrain.core.roles import Prompt
from cotrain.core.turns import Request, Turn
from cotrain.core.weights import Weights
from cotrain.engines.devices import on_gpu, uses_bf16
from cotrain.engines.learning.learner import Learner
from cotrain.engines.learning.scorers import PlainScorer
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling import hosts
from cotrain.engines.sampling.hosts import PolicyHandle
from cotrain.engines.sampling.pool import sampling_pool
from cotrain.engines.sampling.vllm import check_options, unservable
from cotrain.errors import UserError
from cotrain.process_group import ALONE
from launch import snakemake

pytestmark = [
    pytest.mark.vllm,
    pytest.mark.skipif(find_spec("vllm") is None, reason="vLLM is not installed"),
]


@pytest.fixture(autouse=True)
def _usable_build():
    if version("torch").endswith("+cpu") == on_gpu():
        pytest.skip("this vLLM is built for another device; on a GPU, run make test-gpu")


VLLM = Compute(sampler="vllm")
ROUNDING = 0.05 if uses_bf16() else 1e-4  # of a log-probability, on average
# Longer than a block of vLLM's cache, so that a stale cache would show.
QUESTION = "a: 1 + 2 b: - 4 " * 20


def requests(temperature=0.6, stop="</answer>", count=6):
    return [
        Request("p", Prompt(QUESTION, "<think>"), stop, 12, temperature, n) for n in range(count)
    ]


@pytest.fixture
def base(model_folder, tmp_path):
    folder = save_random_model("llama", model_folder, tmp_path / "base", head_dim=32)
    defaults = {"do_sample": True, "top_k": 1, "repetition_penalty": 5.0, "eos_token_id": 1}
    (folder / "generation_config.json").write_text(json.dumps(defaults))
    return Weights(str(folder))


def learning(base, lora, seed, loader):
    policy = disturb(loader.trainable(base, lora, seed), seed)
    train = Train(temperature=0.6, loss={"kl": 0})
    return PolicyHandle(
        base, lora, Learner(policy, None, Optimizer(learning_rate=0.02), train, VLLM)
    )


def gap(policy, completions):
    sampled = torch.tensor([value for c in completions for value in c.logprobs])
    with torch.no_grad():
        return (PlainScorer(policy.model)(completions, 0.6).cpu() - sampled).abs().mean().item()


def assert_follows_updates(pool, handles):
    asked = requests()
    for _ in range(3):
        spoken = pool.lead(lambda samplers: {n: samplers[n].sample(asked) for n in handles})
        for name, completions in spoken.items():
            learner = handles[name].learner
            assert gap(learner.policy, completions) < ROUNDING
            turns = (Turn("t", "p", "r", *pair) for pair in zip(asked, completions, strict=True))
            credit = {t: [(-1.0) ** n] * len(t.completion.token_ids) for n, t in enumerate(turns)}
            learner.learn({"r": credit})
            # So an engine that kept these weights would fail the check above.
            assert gap(learner.policy, completions) > 3 * ROUNDING


def test_one_engine_serves_several_adapters_and_follows_their_updates(base, tmp_path, monkeypatch):
    loader, started, start = ModelLoader(), [], hosts.VllmEngine
    monkeypatch.setattr(hosts, "VllmEngine", lambda *given: started.append(1) or start(*given))
    handles = {"a": learning(base, Lora(rank=2), 1, loader), "b": learning(base, Lora(), 2, loader)}
    handles["a"].learner.policy.save(tmp_path / "adapter")
    frozen = {"base": base, "tuned": replace(base, adapter=str(tmp_path / "adapter"))}
    with sampling_pool(handles | {n: PolicyHandle(w) for n, w in frozen.items()}, VLLM) as pool:
        assert_follows_updates(pool, handles)

        def sample(name, asked):
            return pool.lead(lambda samplers: samplers[name].sample(asked))

        for name, weights in frozen.items():
            assert gap(loader.frozen(weights), sample(name, requests())) < ROUNDING
        first, again = (sample("base", requests(2.0, stop="+", count=20)) for _ in range(2))
        greedy = sample("base", requests(0))
    assert len(started) == 1
    # Seeds differ and repeat, and the checkpoint's top-k is ignored.
    assert len({tuple(c.token_ids) for c in first}) > 10
    assert uses_bf16() or [c.token_ids for c in first] == [c.token_ids for c in again]
    assert len({tuple(c.token_ids) for c in greedy}) == 1
    for c in first:
        ended = c.text.endswith("+") or c.token_ids[-1] == 1
        assert c.finish == ("stop" if ended else "length") and "+" not in c.text[:-1]
    assert {c.finish for c in first} == {"stop", "length"}


def test_fully_tuned_policies_get_their_new_weights(base):
    handles = {name: learning(base, None, seed, ModelLoader()) for seed, name in enumerate("ab")}
    with sampling_pool(handles, VLLM) as pool:
        assert_follows_updates(pool, handles)


def test_each_adapter_on_an_engine_keeps_its_template_and_its_stop_tokens(tmp_path):
    base = save_base(tmp_path / "base")
    save_adapter(base, tmp_path / "adapter")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "adapter")
    tokenizer.chat_template, tokenizer.eos_token = "user {{ messages[0].content }} bot", "9"
    tokenizer.save_pretrained(tmp_path / "adapter")
    own = Weights(str(base), str(tmp_path / "adapter"))
    handles = {"base": PolicyHandle(Weights(str(base))), "own": PolicyHandle(own)}
    asked = [Request("p", Prompt("0", chat=True), "never", 30, 2.0, n) for n in range(20)]
    compute = Compute(sampler="vllm", vllm={"options": {"max_num_seqs": 7, "enforce_eager": True}})
    with sampling_pool(handles, compute) as pool:
        spoken = pool.lead(lambda samplers: {n: samplers[n].sample(asked) for n in handles})
    for name, prompt, stops in (("base", (5,), {1}), ("own", (3, 5, 4), {1, 14})):
        assert {c.prompt_ids for c in spoken[name]} == {prompt}
        assert {c.token_ids[-1] for c in spoken[name] if c.finish == "stop"} == stops


def test_an_adapter_with_added_tokens_is_refused_or_left_to_transformers(tmp_path, monkeypatch):
    base = save_base(tmp_path / "base")
    save_adapter(base, tmp_path / "adapter", *KINDS["new tokens, frozen"])
    handles = {"p": PolicyHandle(Weights(str(base), str(tmp_path / "adapter")))}
    with pytest.raises(UserError, match="changes the embeddings"):
        hosts.host_of(handles, VLLM, ALONE, None, False)
    monkeypatch.setattr(hosts, "on_gpu", lambda: True)
    assert type(hosts.host_of(handles, Compute(), ALONE, None, False)) is hosts.TransformersHost


def test_an_unknown_option_is_named():
    with pytest.raises(UserError, match="did you mean 'max_num_seqs'"):
        check_options({"enforce_eager": True, "max_num_seq": 4})


def test_models_that_vllm_would_get_wrong_are_named():
    def config(family, saved_as, **settings):
        return AutoConfig.for_model(family, architectures=[saved_as], **settings)

    assert unservable(config("qwen3", "Qwen3ForCausalLM"), True) is None
    assert unservable(config("gpt2", "GPT2LMHeadModel"), False) is None
    assert "no LoRA" in unservable(config("gpt2", "GPT2LMHeadModel"), True)
    assert "only 8 wide" in unservable(config("llama", "LlamaForCausalLM", head_dim=8), False)
    assert "saved as" in unservable(config("qwen3_5", "Qwen3_5ForConditionalGeneration"), True)


ADAPTER = {"lora": {"rank": 4}, "sft": {"lora": None}}
TWO_ADAPTERS = {
    "method": "selfplay-1toN",
    "options": {"critiques": 2},
    "roles": {"generator": {"policy": "solver"}, "evaluator": {"policy": "judge"}},
    "policies": {"solver": ADAPTER, "judge": ADAPTER},
}
# vLLM has no kernels for the smoke model's narrow heads.
WIDE_ENOUGH = {
    "policy.lab.width": 128,
    "policy.lab.learning_rate": 0.003,
    "compute.sampler": "vllm",
}


def assert_sampler_kept_up(folder, steps):
    rounds = list((folder / "results" / "store" / "train_round").iterdir())
    assert all("sampling with vLLM" in (entry / "log.txt").read_text() for entry in rounds)
    logged = pd.concat(pd.read_parquet(entry / "steps.parquet") for entry in rounds)
    gaps = logged.query("metric == 'sampler_gap'")
    assert len(gaps) == 2 * steps and gaps.value.max() < ROUNDING
    assert logged.query("metric == 'kl' and step == @steps").value.min() > 1e-6  # both have moved


def test_the_smoke_study_runs_on_vllm_with_two_adapters(tmp_path):
    changes = WIDE_ENOUGH | {"arms.selfplay": TWO_ADAPTERS}
    overrides = ["only_arms=selfplay", f"set={json.dumps(changes)}"]
    snakemake(tmp_path, "all", "--resources", "gpu=1", "--config", *overrides)
    assert (tmp_path / "results" / "smoke" / "report" / "index.html").exists()
    assert_sampler_kept_up(tmp_path, steps=6)


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="needs two GPUs, or none")
@pytest.mark.parametrize(("span", "sharding"), [(2, "zero3"), (1, "none")])
def test_two_ranks_share_one_engine_or_have_one_each(tmp_path, span, sharding):
    arm = TWO_ADAPTERS | {"policies": {"solver": {"lora": {"rank": 4}}, "judge": {}}}
    changes = WIDE_ENOUGH | {
        "arms.selfplay": arm,
        "policy.sft": None,
        "compute.vllm.tensor_parallel": span,
        "compute.sharding": sharding,
        "resources.train_round.gpu": 2,
    }
    overrides = ["only_arms=selfplay", "rounds=1", f"set={json.dumps(changes)}"]
    snakemake(tmp_path, "train", "--config", *overrides)
    assert_sampler_kept_up(tmp_path, steps=3)
