"""Each fast path against transformers' own forward pass, on one unpadded sequence at a time."""

import copy
import logging
import math
import random
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from architectures import FAST, PLAIN, disturb, save_random_model
from cotrain.config.policy import Lora
from cotrain.core.roles import Prompt
from cotrain.core.turns import Completion, Request
from cotrain.core.weights import Weights
from cotrain.engines import cpu, packing
from cotrain.engines.architectures import FAST_FAMILIES
from cotrain.engines.learning import head
from cotrain.engines.learning.batching import micro_batches
from cotrain.engines.learning.recompute import recompute_activations
from cotrain.engines.learning.scorers import PackedScorer, PlainScorer, scorer_of
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling import fused, kernel
from cotrain.engines.sampling.choice import choose
from cotrain.engines.sampling.local import TransformersSampler

TUNING = {
    "lora": (Lora(rank=4), torch.float32),
    "some lora on bf16": (Lora(rank=3, targets=["v_proj", "c_attn", "down_proj"]), torch.bfloat16),
    "full": (None, torch.bfloat16),
}


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    """So that tiny models use several blocks and chunks, as large ones do."""
    monkeypatch.setattr(cpu, "BLOCK_WEIGHTS", 500)
    monkeypatch.setattr(head, "LOGITS_AT_ONCE", 500)
    monkeypatch.setattr(packing, "NEGLIGIBLE_AREA", 50)
    monkeypatch.setattr(head, "CHUNK", 7)
    monkeypatch.setattr(fused, "PREFILL_TOKENS", 25)


@pytest.fixture
def load(model_folder, tmp_path):
    def policy(name, lora, stored=torch.float32):
        folder = save_random_model(name, model_folder, tmp_path / "model", stored)
        loaded = disturb(ModelLoader().trainable(Weights(str(folder)), lora, 0))
        # By a family's name, transformers may rebuild a tokenizer as that family's own.
        loaded.tokenizer = ModelLoader().frozen(Weights(str(model_folder))).tokenizer
        return loaded

    return policy


def uneven_groups():
    chance = random.Random(0)
    groups = {12: [1, 9, 2, 14], 1: [3, 3], 6: [20], 13: [1]}
    return [
        Completion("", "stop", prompt, chance.choices(range(15), k=length))
        for size, lengths in groups.items()
        for prompt in [chance.choices(range(15), k=size)]
        for length in lengths
    ][::-1]


def plain_copy(model):
    plain = copy.deepcopy(model).float()
    for layer in plain.modules():
        if isinstance(layer, cpu.FrozenLinear | cpu.FrozenEmbedding):
            layer.__class__ = type(layer).__base__
    return plain


def one_by_one(model, completions, temperature):
    """Every position's distribution, [tokens, vocabulary], and the sampled tokens' values."""
    rows = []
    for c in completions:
        logits = model(torch.tensor([[*c.prompt_ids, *c.token_ids]])).logits[0]
        rows.append((logits[len(c.prompt_ids) - 1 : -1] / temperature).log_softmax(-1))
    tokens = torch.tensor([token for c in completions for token in c.token_ids])
    return torch.cat(rows), torch.cat(rows)[torch.arange(len(tokens)), tokens]


def gradients(model, logprobs):
    weights = torch.linspace(-1, 2, len(logprobs)) / len(logprobs)
    (logprobs * weights).sum().backward()
    return {name: p.grad for name, p in model.named_parameters() if p.requires_grad}


def test_every_fast_family_is_covered_here():
    assert {family for family, _ in FAST.values()} == set(FAST_FAMILIES)


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("tuning", TUNING)
@pytest.mark.parametrize("name", FAST | PLAIN)
def test_scores_and_gradients_equal_the_plain_ones(load, name, tuning, recompute):
    policy, completions = load(name, *TUNING[tuning]), uneven_groups()
    plain = plain_copy(policy.model)
    if recompute:
        recompute_activations(policy.model)
    scorer = scorer_of(policy.model)
    assert type(scorer) is (PackedScorer if name in FAST else PlainScorer)
    found, (_, expected) = scorer(completions, 0.7), one_by_one(plain, completions, 0.7)
    torch.testing.assert_close(found, expected, atol=3e-5, rtol=0)
    torch.testing.assert_close(
        gradients(policy.model, found), gradients(plain, expected), atol=2e-5, rtol=1e-3
    )


@pytest.mark.parametrize("tuning", TUNING)
@pytest.mark.parametrize("name", FAST | PLAIN)
def test_sampling_gives_the_plain_probabilities_and_entropies(load, name, tuning):
    policy = load(name, *TUNING[tuning])
    questions = ["1 + 2 - 4 + 3 - 1 + 0 - 2", "3", "0 + 4 + 1", "2 - 2 + 1", "4 4", "1 1 1 1 1 1"]
    requests = [
        Request("p", Prompt(questions[n * n % 11 % 6]), "</answer>", 1 + n % 13, 0.8, n)
        for n in range(40)
    ]
    sampler = TransformersSampler(policy, 32)
    assert sampler.fused == (name in FAST)
    completions = sampler.sample(requests)
    distributions, expected = one_by_one(plain_copy(policy.model), completions, 0.8)
    entropies = -(distributions.exp() * distributions).sum(-1)
    assert max(len(c.token_ids) for c in completions) > 8
    assert [x for c in completions for x in c.logprobs] == pytest.approx(
        expected.tolist(), abs=5e-5
    )
    assert [x for c in completions for x in c.entropies] == pytest.approx(
        entropies.tolist(), abs=5e-5
    )


def drawn(count):
    questions = ["1 + 2 - 4 + 3 - 1 + 0 - 2", "3", "0 + 4 + 1"]
    return [Request("p", Prompt(questions[n % 3]), "</answer>", 12, 0.8, n) for n in range(count)]


@pytest.mark.parametrize("lanes", [4, 16])
def test_the_kernel_gives_the_same_with_other_processors_vectors(load, monkeypatch, lanes):
    policy = load("qwen3", *TUNING["some lora on bf16"])
    expected = TransformersSampler(policy, 32).sample(drawn(20))
    monkeypatch.setattr(kernel, "FLAGS", [*kernel.FLAGS, f"-DLANES={lanes}"])
    monkeypatch.setattr(kernel, "compiled", cache(kernel.compiled.__wrapped__))
    sampler = TransformersSampler(policy, 32)
    assert sampler.fused
    for found, own in zip(sampler.sample(drawn(20)), expected, strict=True):
        assert found.logprobs == pytest.approx(own.logprobs, abs=2e-5)


@pytest.mark.parametrize("width", [6, 32, 64, 128])
def test_the_kernel_is_right_for_any_head_and_on_several_threads(load, width):
    policy, threads = load("llama", None), torch.get_num_threads()
    policy.model.config.head_dim = width
    torch.manual_seed(0)
    policy.model = type(policy.model)(policy.model.config).eval()
    alone = TransformersSampler(disturb(policy), 64).sample(drawn(37))
    torch.set_num_threads(3)
    try:
        completions = TransformersSampler(policy, 64).sample(drawn(37))
    finally:
        torch.set_num_threads(threads)
    assert [c.token_ids for c in completions] == [c.token_ids for c in alone]
    expected = one_by_one(policy.model, completions, 0.8)[1].tolist()
    assert [x for c in completions for x in c.logprobs] == pytest.approx(expected, abs=1e-4)


def test_without_a_compiler_sampling_takes_the_plain_path(load, monkeypatch):
    policy = load("llama", None)
    expected = TransformersSampler(policy, 8).sample(drawn(5))
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(kernel, "compiled", cache(kernel.compiled.__wrapped__))
    assert "no C compiler" in fused.obstacle(policy.model)
    found = TransformersSampler(policy, 8).sample(drawn(5))
    assert [c.token_ids for c in found] == [c.token_ids for c in expected]


def test_the_heads_gradient_is_exact_for_a_nearly_certain_token():
    weight = torch.nn.Parameter(torch.eye(40)[:, :2] * 20, requires_grad=False)
    hidden = torch.tensor([[1.0, 0.0]], requires_grad=True)
    head.ChunkedHead(weight)(hidden, torch.tensor([0]), 1.0).backward()
    other = math.exp(-20) / (1 + 39 * math.exp(-20))  # the probability of each other token
    assert hidden.grad[0].tolist() == pytest.approx([20 * 39 * other, -20 * other], rel=1e-4)


def test_a_prompt_is_computed_once_and_nothing_is_padded(load):
    policy, computed = load("llama", None), []
    policy.model.model.embed_tokens.register_forward_hook(
        lambda _, inputs, __: computed.append(inputs[0].numel())
    )
    scorer_of(policy.model)(uneven_groups(), 1.0)
    assert computed == [(12 + 1 + 6 + 13) + (0 + 8 + 1 + 13 + 2 + 2 + 19 + 0)]


@pytest.mark.parametrize(
    ("name", "targets", "reason"),
    [("gpt2", "all-linear", "architecture is gpt2"), ("qwen2", ["lm_head"], "output layer")],
)
def test_a_model_that_does_not_fit_falls_back_and_says_so(load, caplog, name, targets, reason):
    policy, log = load(name, Lora(targets=targets)), logging.getLogger("cotrain")
    log.addHandler(caplog.handler)
    found = scorer_of(policy.model)(uneven_groups(), 1.0)
    TransformersSampler(policy, 8)
    log.removeHandler(caplog.handler)
    assert {m.split()[1] for m in caplog.messages if reason in m} == {"learns", "samples"}
    torch.testing.assert_close(found, one_by_one(policy.model, uneven_groups(), 1.0)[1])


@pytest.mark.parametrize("size", [3, 128, 1000])
def test_a_draw_picks_the_token_at_that_point_of_the_distribution(size):
    torch.manual_seed(0)
    logits = 2 * torch.randn(size)
    logits[1] = -torch.inf
    shares = logits.double().softmax(0)
    possible = (shares > 1e-5).nonzero()[:, 0]
    middles = (shares.cumsum(0) - shares / 2)[possible].tolist()
    tokens, logprobs, _ = choose(logits.repeat(len(middles), 1), [1] * len(middles), middles)
    assert tokens.tolist() == possible.tolist()
    assert logprobs == pytest.approx(shares[possible].log().tolist(), abs=1e-5)
    assert choose(logits.repeat(2, 1), [1, 1], [0, 1 - 2**-53])[0].tolist() == [0, size - 1]


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.integers(1, 30)), max_size=20),
    st.integers(1, 90),
    st.integers(1, 4),
    st.booleans(),
)
def test_micro_batches_hold_each_turn_once_and_keep_to_the_budget(sizes, tokens, ranks, shared):
    completions = [Completion("", "stop", [7] * 5 * prompt, [8] * own) for prompt, own in sizes]
    batches = micro_batches(completions, tokens, ranks, shared)
    assert sorted(index for batch in batches for index in batch) == list(range(len(sizes)))
    assert len(batches) % ranks == 0
    for batch in ([sizes[index] for index in batch] for batch in batches if len(batch) > 1):
        packed = sum({5 * prompt for prompt, _ in batch}) + sum(own - 1 for _, own in batch)
        padded = len(batch) * max(5 * prompt + own - 1 for prompt, own in batch)
        assert (packed if shared else padded) <= tokens


def test_a_batch_that_would_fit_one_rank_is_still_spread_over_all():
    completions = [Completion("", "stop", [7] * 10, [8] * 21)] * 8
    assert list(map(len, micro_batches(completions, 1000, 4, True))) == [2, 2, 2, 2]
