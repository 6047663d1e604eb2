"""Hold vLLM's log-probabilities against the learner's, before and after the weights change."""

from collections.abc import Mapping, Sequence

import torch

from cotrain.config.policy import Lora, Optimizer
from cotrain.config.training import Compute, Loss, Train
from cotrain.core.turns import Completion, Sampler, Turn
from cotrain.engines.devices import working_dtype
from cotrain.engines.learning.learner import Learner
from cotrain.engines.models import ModelLoader
from cotrain.engines.sampling.hosts import PolicyHandle
from cotrain.engines.sampling.pool import sampling_pool
from cotrain.selftest import models
from cotrain.selftest.checks import Bench, Skipped, need

UPDATES = 2


def check(bench: Bench) -> None:
    """Check an adapter and a fully tuned policy, whose engines sleep in turn on a GPU."""
    need("vllm", "gpu")
    if torch.version.cuda and not bench.on_gpu:
        raise Skipped("this vLLM is built for CUDA")
    compute, limit = Compute(sampler="vllm"), 0.05 if working_dtype() == torch.bfloat16 else 1e-3
    train = Train(temperature=models.TEMPERATURE, loss=Loss(kl=0))
    weights = models.save_random_model(bench.folder / "served", "llama", **models.TINY)
    loader, requests = ModelLoader(), models.uneven_requests()
    learners, handles = {}, {}
    for name, lora in (("lora", Lora(rank=8)), ("full", None)):
        policy = models.disturb(loader.trainable(weights, lora, seed=0))
        learners[name] = Learner(policy, None, Optimizer(learning_rate=0.02), train, compute)
        handles[name] = PolicyHandle(weights, lora, learners[name])

    def sample(samplers: Mapping[str, Sampler]) -> dict[str, list[Completion]]:
        return {name: sampler.sample(requests) for name, sampler in samplers.items()}

    with sampling_pool(handles, compute) as pool:
        for version in range(UPDATES + 1):
            for name, completions in (pool.lead(sample) or {}).items():
                learner, case = learners[name], f"{name} after {version} updates"
                bench.at_most(f"{case}: the gap", _gap(learner, completions), limit)
                turns = [
                    Turn("", "", "", *pair) for pair in zip(requests, completions, strict=True)
                ]
                signs = {
                    t: [(-1.0) ** n] * len(t.completion.token_ids) for n, t in enumerate(turns)
                }
                learner.learn({"": signs})
                # So an engine that kept these weights would fail the next comparison.
                bench.at_least(f"{case}: the next update", _gap(learner, completions), 2 * limit)


def _gap(learner: Learner, completions: Sequence[Completion]) -> float:
    own = torch.tensor([value for row in learner.log_ratios(completions) for value in row])
    return (own - models.sampled_logprobs(completions)).abs().mean().item()
