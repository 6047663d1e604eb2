"""The learner, following the losses that methods state, against them written out in torch."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid
from transformers import AutoModelForCausalLM

from cotrain.config.policy import Optimizer
from cotrain.config.training import Compute, Train
from cotrain.core.batches import Label, Preference, Target, gradient_of, sigmoid
from cotrain.core.weights import Weights
from cotrain.engines.learning.learner import Learner
from cotrain.engines.models import ModelLoader
from scripted import turn

SEQUENCES = [([4, 5], [6, 7, 8]), ([4, 5], [9]), ([10], [11, 5]), ([10], [7, 7, 7, 12])]
# Each has its terms, given the turns, and the same loss in the sums of log-ratios.
LOSSES = {
    "dpo": (
        lambda t: [Preference({t[a]: 0.3}, {t[b]: 0.3}) for a, b in ((0, 1), (0, 2), (2, 3))],
        lambda s: -logsigmoid(0.3 * (s[[0, 0, 2]] - s[[1, 2, 3]])).mean(),
    ),
    "prime": (
        lambda t: [Label({own: 0.5}, p) for own, p in zip(t, (1, 0, 0, 1), strict=True)],
        lambda s: binary_cross_entropy_with_logits(0.5 * s, torch.tensor([1.0, 0, 0, 1])),
    ),
    "cooper": (
        lambda t: [Preference({t[0]: 1, t[1]: -1}, {t[2]: 1, t[3]: -1})],
        lambda s: -logsigmoid((s[0] - s[1]) - (s[2] - s[3])),
    ),
    "a turn on both sides": (
        lambda t: [Preference({t[0]: 1, t[1]: 1, t[3]: 2}, {t[0]: 1, t[2]: 1, t[3]: 1})],
        lambda s: -logsigmoid(s[1] - s[2] + s[3]),
    ),
    "a soft preference beside targets": (
        lambda t: [Preference({t[0]: 1}, {t[1]: 1}, p=0.7), Target(t[0]), Target(t[3], weight=3)],
        lambda s: (
            binary_cross_entropy_with_logits(s[0] - s[1], torch.tensor(0.7)) - (s[0] + 3 * s[3]) / 2
        ),
    ),
}


def summed_logprobs(model):
    sums = []
    for prompt, tokens in SEQUENCES:
        logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        sums.append(logits.log_softmax(-1)[range(len(tokens)), tokens].sum())
    return torch.stack(sums)


@pytest.mark.parametrize("name", LOSSES)
def test_loss_and_gradient(name, model_folder):
    terms_of, loss_of = LOSSES[name]
    loader, weights = ModelLoader(), Weights(str(model_folder))
    policy, anchored = loader.trainable(weights, None, 0), name != "cooper"
    torch.manual_seed(0)
    for parameter in policy.model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    plain, start = (AutoModelForCausalLM.from_pretrained(model_folder) for _ in range(2))
    plain.load_state_dict(policy.model.state_dict())
    loss = loss_of(summed_logprobs(plain) - anchored * summed_logprobs(start).detach())
    loss.backward()

    unsuitable = Train(temperature=0.5, loss={"kl": 1, "entropy": 1, "average": "token"})
    learner = Learner(
        policy,
        loader.reference(weights, None) if anchored else None,
        Optimizer(),
        unsuitable,
        Compute(micro_batch_tokens=6),
    )
    turns = [turn(tokens, prompt=prompt) for prompt, tokens in SEQUENCES]
    turns[3].first = turns[2]  # one conversation's turns are one sample to the learner
    for own in turns:
        own.completion = replace(own.completion, logprobs=(), stored=True)
        (own.log_ratios,) = learner.log_ratios([own.completion])
    learner.backward(gradient_of(terms_of(turns)))

    if "targets" not in name:
        assert turns[0].notes["logistic_loss"] == pytest.approx(loss.item(), abs=1e-4)
    for ours, theirs in zip(policy.model.parameters(), plain.parameters(), strict=True):
        assert theirs.grad.any()
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)


def test_large_margins_do_not_overflow():
    assert (sigmoid(-1e4), sigmoid(0), sigmoid(1e4)) == (0, 0.5, 1)
