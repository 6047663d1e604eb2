"""Hold the sampler and the learner against transformers' forward pass, in float32 on the CPU."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from cotrain.config.policy import Lora
from cotrain.core.turns import Completion
from cotrain.core.weights import Weights
from cotrain.engines.attention import attend_varlen
from cotrain.engines.devices import working_dtype
from cotrain.engines.learning.recompute import recompute_activations
from cotrain.engines.learning.scorers import PackedScorer, scorer_of
from cotrain.engines.models import LoadedPolicy, ModelLoader
from cotrain.engines.sampling.local import TransformersSampler
from cotrain.selftest import models
from cotrain.selftest.checks import Bench

FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"tie_word_embeddings": True},
    "mistral": {"sliding_window": 9},
    "qwen2": {},
    "qwen3": {},
    "gemma2": {"attn_logit_softcapping": None},  # which takes the path for all other families
}


def check(bench: Bench) -> None:
    """Compare log-probabilities and gradients, with an adapter and with all weights tuned."""
    logprob_limit, gradient_limit = (
        (0.05, 0.1) if working_dtype() == torch.bfloat16 else (1e-4, 1e-3)
    )
    for (family, shape), lora in product(FAMILIES.items(), (Lora(rank=4), None)):
        case, folder = f"{family} {'lora' if lora else 'full'}", bench.folder / family
        weights = models.save_random_model(folder / "base", family, **models.TINY | shape)
        policy = models.disturb(ModelLoader().trainable(weights, lora, seed=0))
        policy.save(folder / "tuned")
        plain = _plain_copy(policy, weights, str(folder / "tuned"))

        completions = TransformersSampler(policy, 8).sample(models.uneven_requests())
        recompute_activations(policy.model)
        scorer = scorer_of(policy.model)
        if isinstance(scorer, PackedScorer):  # a job that falls back to masks is right, but slow
            bench.details["FlashAttention"] = scorer.kernel is attend_varlen
        scored = scorer(completions, models.TEMPERATURE).cpu()
        expected = _one_by_one(plain, completions)
        for path, found in (("sampler", models.sampled_logprobs(completions)), ("learner", scored)):
            gap = (found - expected).abs().mean().item()
            bench.at_most(f"{case}: the {path}'s log-probability gap", gap, logprob_limit)

        ours, theirs = _gradient(policy.model, scored), _gradient(plain, expected)
        error = ((ours - theirs).norm() / theirs.norm()).item()
        bench.at_most(f"{case}: the gradient's relative error", error, gradient_limit)


def _plain_copy(policy: LoadedPolicy, start: Weights, saved: str) -> Any:
    """Load the saved policy with transformers and peft alone."""
    base = start.base if policy.has_adapter else saved
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32, trust_remote_code=False)
    if policy.has_adapter:
        model = PeftModel.from_pretrained(model, saved, is_trainable=True, torch_device="cpu")
    return model.eval()


def _one_by_one(model: Any, completions: Sequence[Completion]) -> torch.Tensor:
    rows = []
    for completion in completions:
        ids = torch.tensor([*completion.prompt_ids, *completion.token_ids])
        start = len(completion.prompt_ids)
        logits = model(ids[None]).logits[0, start - 1 : -1] / models.TEMPERATURE
        rows.append(logits.log_softmax(-1).gather(1, ids[start:, None])[:, 0])
    return torch.cat(rows)


def _gradient(model: Any, logprobs: torch.Tensor) -> torch.Tensor:
    (logprobs * torch.linspace(-1, 2, len(logprobs))).sum().backward()
    trained = sorted((name, p) for name, p in model.named_parameters() if p.requires_grad)
    return torch.cat([parameter.grad.flatten().float().cpu() for _, parameter in trained])
