import json
import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from cotrain.core.roles import Prompt
from cotrain.core.turns import Request
from cotrain.core.weights import Weights
from cotrain.engines.learning.scorers import scorer_of
from cotrain.engines.models import LoadedPolicy, ModelLoader
from cotrain.engines.sampling.local import TransformersSampler
from cotrain.errors import UserError

QUESTIONS = ["a: 1 + 2 b: - 4", "a: 3 - 3", "a: 0 + 4 b: + 4 b: + 1"]


def load(folder):
    return ModelLoader().frozen(Weights(str(folder)))


def requests(count=9, temperature=1.0, limit=20, stop="</answer>"):
    prompts = [Prompt(f"{question} ", "<think>") for question in QUESTIONS]
    return [Request("p", prompts[n % 3], stop, limit, temperature, n) for n in range(count)]


def tokens(policy, asked, batch_size=64):
    return [c.token_ids for c in TransformersSampler(policy, batch_size).sample(asked)]


@pytest.fixture(params=["llama", "absolute positions"])
def policy(request, model_folder):
    policy = load(model_folder)
    if request.param == "llama":
        return policy
    torch.manual_seed(0)
    size = {"n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.3}
    config = GPT2Config(vocab_size=len(policy.tokenizer), bos_token_id=1, eos_token_id=1, **size)
    return LoadedPolicy(GPT2LMHeadModel(config).eval(), policy.tokenizer)


def test_greedy_decoding_equals_transformers_own(policy):
    for completion in TransformersSampler(policy, 8).sample(requests(3, temperature=0)):
        prompt, length = torch.tensor([completion.prompt_ids]), len(completion.token_ids)
        expected = policy.model.generate(prompt, max_new_tokens=length, do_sample=False)
        assert completion.token_ids == expected[0, prompt.shape[1] :].tolist()


def test_sampler_and_learner_agree_at_any_temperature(policy):
    completions = TransformersSampler(policy, 64).sample(requests(temperature=0.6))
    sampled = [logprob for completion in completions for logprob in completion.logprobs]
    assert scorer_of(policy.model)(completions, 0.6).tolist() == pytest.approx(sampled, abs=1e-4)


def test_a_completion_does_not_depend_on_its_batch(policy):
    assert tokens(policy, requests(), batch_size=1) == tokens(policy, requests()[::-1])[::-1]


def test_tokens_are_drawn_with_the_models_probabilities(policy):
    asked = [replace(requests(1, 2.0, limit=1)[0], seed=seed) for seed in range(3000)]
    counts = Counter(first for (first,) in tokens(policy, asked, 3000))
    logits = policy.model(torch.tensor([policy.renderer.encode(asked[0].prompt)])).logits[0, -1]
    expected = (logits / 2).softmax(-1).tolist()
    assert [counts[t] / 3000 for t in range(len(expected))] == pytest.approx(expected, abs=0.025)


def test_a_checkpoints_generation_defaults_are_ignored(model_folder, tmp_path):
    shutil.copytree(model_folder, tmp_path / "model")
    defaults = {"do_sample": True, "top_k": 1, "repetition_penalty": 5.0, "temperature": 0.1}
    (tmp_path / "model" / "generation_config.json").write_text(json.dumps(defaults))
    assert tokens(load(tmp_path / "model"), requests()) == tokens(load(model_folder), requests())


@pytest.mark.parametrize("source", ["generation config", "tokenizer"])
def test_every_stop_token_ends_a_turn_and_is_trained_on(model_folder, source):
    policy = load(model_folder)
    plus = policy.tokenizer.convert_tokens_to_ids("+")
    if source == "tokenizer":
        policy.tokenizer.eos_token = policy.tokenizer.pad_token = "+"
    else:
        policy.model.generation_config.eos_token_id = [1, plus]
    completions = TransformersSampler(policy, 64).sample(requests(30))
    ended = [c for c in completions if plus in c.token_ids]
    assert ended and all(
        c.finish == "stop" and c.token_ids.index(plus) == len(c.token_ids) - 1 for c in ended
    )
    assert len(scorer_of(policy.model)(ended, 1.0)) == sum(len(c.token_ids) for c in ended)


def test_a_turn_ends_at_its_closing_tag_or_counts_as_truncated(model_folder):
    sampler = TransformersSampler(load(model_folder), 64)
    (whole,) = sampler.sample(requests(1, temperature=0))
    assert whole.finish == "stop"
    assert whole.text.startswith("<think>") and whole.text.endswith("</answer>")
    (exact,) = sampler.sample(requests(1, temperature=0, limit=len(whole.token_ids)))
    (cut,) = sampler.sample(requests(1, temperature=0, limit=3))
    (spanning,) = sampler.sample(requests(1, temperature=0, stop="</think> <answer>"))
    assert (exact.finish, cut.finish, len(cut.token_ids)) == ("stop", "length", 3)
    assert spanning.text.endswith("</think> <answer>")


def test_a_full_context_is_reported_and_never_cut(model_folder):
    policy = load(model_folder)
    policy.model.config.max_position_embeddings = 9
    completions = TransformersSampler(policy, 64).sample(requests(3, temperature=0))
    outcome = [(c.finish, len(c.prompt_ids), len(c.token_ids)) for c in completions]
    assert outcome == [("length", 8, 1), ("length", 5, 4), ("overflow", 11, 0)]


def test_a_chat_prompt_ends_in_the_roles_opening_tag(model_folder):
    policy, prompt = load(model_folder), Prompt("1 + 2", "<think>", chat=True)
    with pytest.raises(UserError, match="no chat template"):
        policy.renderer.encode(prompt)
    policy.tokenizer.chat_template = (
        "a: {{ messages[0].content }}{{ ' b: ' * add_generation_prompt }}"
    )
    assert policy.tokenizer.decode(policy.renderer.encode(prompt)) == "a: 1 + 2 b: <think>"
