"""Turns that continue a context, against plain forward passes over the whole of it."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from architectures import save_random_model
from cotrain.config.policy import Optimizer
from cotrain.config.training import Compute, Train
from cotrain.core.examples import NO_LOSS, Example
from cotrain.core.roles import Prompt
from cotrain.core.turns import Completion, Request
from cotrain.core.weights import Weights
from cotrain.engines.learning.batching import micro_batches
from cotrain.engines.learning.learner import Learner
from cotrain.engines.models import ModelLoader
from cotrain.engines.packing import Pack
from cotrain.engines.sampling.hosts import PolicyHandle
from cotrain.engines.sampling.local import TransformersSampler
from cotrain.engines.sampling.pool import SamplingPool
from cotrain.process_group import ALONE
from scripted import turn


def dialogue(chance, turns, tokens=15):
    context, made = [3, 4, 5], []
    for _ in range(turns):
        said = chance.choices(range(tokens), k=chance.randint(1, 4))
        made.append(turn(said, prompt=context))
        made[-1].first = made[0] if len(made) > 1 else None
        context = [*context, *said, *chance.choices(range(tokens), k=chance.randint(1, 3))]
    return made


def learner_of(folder, **loss):
    policy = ModelLoader().trainable(Weights(str(folder)), None, 0)
    train = Train(loss={"importance_cap": None, "kl": 0, **loss})
    return Learner(policy, None, Optimizer(), train, Compute(micro_batch_tokens=45))


@pytest.mark.parametrize("average", ["sequence", "token"])
def test_only_a_roles_own_tokens_carry_loss_and_its_side_is_one_sequence(model_folder, average):
    chance = random.Random(0)
    dialogues = [dialogue(chance, turns) for turns in (4, 1, 3, 2)]
    advantages = [1.0, -2.0, 0.5, -1.0]
    learner = learner_of(model_folder, average=average)
    learner.backward(
        {
            one: [advantage] * len(one.completion.token_ids)
            for turns, advantage in zip(dialogues, advantages, strict=True)
            for one in turns
        }
    )

    plain = ModelLoader().trainable(Weights(str(model_folder)), None, 0)
    sizes = [sum(len(one.completion.token_ids) for one in turns) for turns in dialogues]
    for turns, advantage, size in zip(dialogues, advantages, sizes, strict=True):
        ids = torch.tensor([*turns[-1].completion.prompt_ids, *turns[-1].completion.token_ids])
        logprobs = plain.model(ids[None]).logits[0].log_softmax(-1)
        own = [
            len(one.completion.prompt_ids) + place
            for one in turns
            for place in range(len(one.completion.token_ids))
        ]
        weight = 1 / (sum(sizes) if average == "token" else 4 * size)
        (-advantage * weight * sum(logprobs[at - 1, ids[at]] for at in own)).backward()
    for name, parameter in plain.trainable().items():
        found = learner.policy.trainable()[name].grad
        torch.testing.assert_close(found, parameter.grad, atol=1e-5, rtol=1e-4)


@given(st.integers(), st.integers(1, 60))
def test_a_pack_gives_each_token_its_own_context_within_the_budget(seed, budget):
    chance = random.Random(seed)
    # With two tokens to choose from, dialogues often share their beginnings.
    turns = [t.completion for _ in range(6) for t in dialogue(chance, chance.randint(1, 4), 2)]
    for group in micro_batches(turns, budget, 1, share_prompts=True):
        members = [turns[index] for index in group]
        pack = Pack([(c.prompt_ids, c.token_ids[:-1]) for c in members], torch.device("cpu"))
        ids, positions = pack.ids[0].tolist(), pack.positions[0].tolist()
        assert len(ids) <= budget or len(members) == 1
        expected = [
            [*c.prompt_ids, *c.token_ids[:n]] for c in members for n in range(len(c.token_ids))
        ]
        for place, context in zip(pack.outputs.tolist(), expected, strict=True):
            (segment,) = (segment for segment in pack.segments if place in segment.own)
            seen = [key for key in segment.keys if key <= place]
            assert [ids[key] for key in seen] == context
            assert [positions[key] for key in seen] == list(range(len(context)))


def test_a_dialogue_is_computed_once():
    turns = [([1, 2], [3, 4]), ([1, 2, 3, 4, 5, 6], [7]), ([1, 2, 3, 4, 5, 6, 7, 8, 9], [])]
    assert Pack(turns, torch.device("cpu")).ids.tolist() == [list(range(1, 10))]


def test_a_supervised_dialogue_has_labels_on_its_own_turns_alone():
    turns = [Completion("", "stop", [1, 2], [3]), Completion("", "stop", [1, 2, 3, 4], [5, 6])]
    assert Example.of(turns) == Example([1, 2, 3, 4, 5, 6], [NO_LOSS, NO_LOSS, 3, NO_LOSS, 5, 6])


def test_a_sampler_continues_the_ids_stops_at_any_tag_and_keeps_to_the_context(model_folder):
    policy = ModelLoader().frozen(Weights(str(model_folder)))
    sampler, encode = TransformersSampler(policy, 8), policy.renderer.encode_more
    history = (1, 0, *encode("a: 1 + 2"))  # no text encodes as these
    prompt = Prompt("", "<think>", observation="b: - 3")
    request = Request(
        "g", prompt, ("</verify>", "</think>", "</answer>"), 40, 0, 0, history=history
    )
    context = (*history, *encode("b: - 3 <think>"))
    limits = (None, len(context) + 2, len(context))
    whole, short, none = sampler.sample([replace(request, max_context=n) for n in limits])
    assert whole.prompt_ids == context and whole.text.startswith("<think>")
    assert whole.text.endswith("</think>") and whole.finish == "stop"
    assert (short.finish, short.token_ids) == ("length", whole.token_ids[:2])
    ended = (*history, policy.tokenizer.eos_token_id)
    assert sampler.sample([replace(request, history=ended)])[0].prompt_ids == context
    assert (none.finish, none.token_ids) == ("overflow", [])


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_learner_supplies_the_entropies_that_a_sampler_lacks(model_folder, tmp_path, family):
    folder = save_random_model(family, model_folder, tmp_path / "model", torch.float32)
    frozen = ModelLoader().frozen(Weights(str(folder)))
    frozen.tokenizer = ModelLoader().frozen(Weights(str(model_folder))).tokenizer
    requests = [
        Request("g", Prompt("1 + " * n), "</answer>", 3 + n, 1, n, entropies=n > 1)
        for n in range(1, 8)
    ]
    known = TransformersSampler(frozen, 8).sample(requests)
    host = SimpleNamespace(
        span=1,
        sample=lambda name, batch: [replace(completion, entropies=()) for completion in known],
        update=lambda name, learner: None,
        rest=lambda: None,
    )
    pool = SamplingPool(
        {"g": PolicyHandle(Weights(""), None, learner_of(folder))}, host, ALONE, True
    )
    unasked, *filled = pool.lead(lambda samplers: samplers["g"].sample(requests))
    assert unasked.entropies == ()
    for completion, expected in zip(filled, known[1:], strict=True):
        assert completion.entropies == pytest.approx(expected.entropies, abs=1e-4)
