"""The arithmetic of memory, in bytes for one rank. None of it has been checked on a GPU."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from cotrain.config.training import Compute
from cotrain.doctor.findings import GB
from cotrain.doctor.sizes import ModelSize

BF16, FP32 = 2, 4
MOMENTS = 2 * FP32  # Adam's
RUNTIME = 2 * GB  # CUDA's context, workspaces and fragmentation
SLEEPING_ENGINE = 1 * GB  # its CUDA context and graphs, which stay on the GPU
PROCESS = 3 * GB  # of the host's memory, for a rank or an engine before it holds any weights
LOGIT_CHUNK = 256  # tokens, for entropies and on the plain path
LOGITS_AT_ONCE = 1 << 25  # in a packed pass with gradients
# DeepSpeed's defaults, in parameters: gradients reduced at once, and under ZeRO-3 the weights that
# stay gathered for reuse, and those that the optimiser steps at once.
BUCKET, GATHERED, SUB_GROUP = 5 * 10**8, 10**9, 10**9


@dataclass(frozen=True)
class Held:
    """A policy, as a job holds it."""

    model: ModelSize
    base: Hashable  # equal for policies that start from the same weights
    trained: int = 0  # parameters; none if it is frozen
    is_adapter: bool = False
    has_reference: bool = False
    packed: bool = True  # whether it learns on the fast path
    shares_base: bool = True  # with other adapters, and with its own reference
    merges: bool = False  # whether an adapter is merged into it as it loads

    @property
    def tunes_all(self) -> bool:
        return self.trained > 0 and not self.is_adapter


@dataclass(frozen=True)
class State:
    """Weights, gradients and optimiser state, for one rank."""

    gpu: float
    host: float = 0


def distinct_models(policies: Sequence[Held]) -> list[ModelSize]:
    """List the models in memory. Adapters and frozen policies share their base."""
    shared = {policy.base: policy.model for policy in policies if not policy.tunes_all}
    return [*shared.values(), *(policy.model for policy in policies if policy.tunes_all)]


def learner_state(policies: Sequence[Held], compute: Compute, ranks: int) -> State:
    trained = sum(policy.trained for policy in policies)
    references = sum(policy.trained for policy in policies if policy.has_reference)
    on_bases = [policy for policy in policies if not policy.tunes_all]
    sharing = [p for p in on_bases if p.shares_base and compute.sharding != "zero3"]
    bases = sum({policy.base: policy.model.parameters for policy in sharing}.values())
    bases += sum(p.model.parameters * (1 + p.has_reference) for p in on_bases if p not in sharing)
    if compute.sharding == "none":
        return State(BF16 * bases + (FP32 + FP32 + MOMENTS) * trained + FP32 * references)
    weights = BF16 * (bases + trained + references)
    if compute.sharding == "zero3":
        weights //= ranks
    if not compute.offload:
        return State(weights + (FP32 + FP32 + MOMENTS) * trained / ranks)
    host = sum(_offloaded(policy.trained / ranks) for policy in policies if policy.trained)
    return State(0, host + weights) if compute.sharding == "zero3" else State(weights, host)


def _offloaded(share: float) -> float:
    """Adam's moments, and in pinned memory the float32 weights and two copies of the gradient."""
    return MOMENTS * share + 3 * 2 ** math.ceil(math.log2(FP32 * share))  # as torch rounds it


def zero_buckets(policies: Sequence[Held], compute: Compute) -> float:
    """Return what ZeRO reduces gradients in: a bucket for each policy, and one bucket's copy."""
    learning = sum(policy.trained > 0 for policy in policies)
    return 0 if compute.sharding == "none" else (learning + 1) * BF16 * BUCKET


def pass_tokens(policy: Held, compute: Compute) -> int:
    return compute.tokens_per_pass(True, 0 if policy.packed else policy.model.vocabulary)


def forward_pass(policy: Held, compute: Compute, tokens: int) -> float:
    """Return what one micro-batch needs without gradients, besides the learner's state."""
    model = policy.model
    logits = _chunk(model, tokens)
    if (
        not policy.packed
    ):  # all logits with their gradient and a capped copy, and a mask and its bias
        logits += 3 * BF16 * tokens * model.vocabulary + (1 + BF16) * tokens**2
    gathered = 0
    if compute.sharding == "zero3":
        gathered = min(model.parameters, GATHERED + model.vocabulary * model.width)
    return _one_layer(model, tokens) + logits + BF16 * gathered


def backward_pass(policy: Held, compute: Compute, tokens: int) -> float:
    """Return what one micro-batch needs with gradients, besides the learner's state."""
    model = policy.model
    if compute.recomputes(model.parameters):
        kept = FP32 * tokens * model.width * model.layers
    else:
        kept = _one_layer(model, tokens) * (model.layers - 1)
    if policy.tunes_all:  # the head's gradient, before it is added to the sum
        kept += (FP32 + BF16 * (not policy.packed)) * model.vocabulary * model.width
    if policy.tunes_all and compute.sharding == "none":  # autocast's copy of the weights
        kept += BF16 * model.parameters
    forward = forward_pass(policy, compute, tokens)
    if policy.packed:  # a block of the vocabulary takes the place of a chunk of tokens
        kept += 2 * FP32 * min(tokens * model.vocabulary, LOGITS_AT_ONCE) - _chunk(model, tokens)
    return forward + max(0, kept)


def _chunk(model: ModelSize, tokens: int) -> int:
    """Return the size of a chunk's logits, with their log-softmax and gradient."""
    return 3 * FP32 * min(tokens, LOGIT_CHUNK) * model.vocabulary


def _one_layer(model: ModelSize, tokens: int) -> int:
    return BF16 * tokens * (10 * model.width + 4 * model.feed_forward)


def optimizer_step(policy: Held, compute: Compute, ranks: int) -> float:
    """Return the size of the flat float32 copy of the gradient that ZeRO steps with."""
    if compute.sharding == "none" or compute.offload:
        return 0
    share = policy.trained / ranks
    return FP32 * (min(share, SUB_GROUP) if compute.sharding == "zero3" else share)


def loading(policies: Sequence[Held], compute: Compute) -> float:
    """Return the host's memory that a rank takes for the largest policy, until it is sharded.

    Other weights go from their files straight to the GPU.
    """

    def copied(policy: Held) -> int:
        if not policy.tunes_all:  # a float32 base is rounded as it loads
            return BF16 * (1 + (policy.has_reference and compute.sharding == "zero3"))
        if policy.merges:
            return FP32 + BF16 * policy.has_reference
        # transformers rearranges some other families' tensors, such as those of experts.
        return 0 if policy.model.packed else FP32 * (1 + policy.has_reference)

    learning = (copied(p) * p.model.parameters for p in policies if p.trained)
    return 0 if compute.sharding == "none" else max(learning, default=0)


def key_value_cache(model: ModelSize, tokens: int) -> int:
    return 2 * BF16 * model.layers * model.key_width * tokens


def vllm_engine(model: ModelSize, cached_tokens: int, tensor_parallel: int) -> float:
    whole = BF16 * model.parameters + key_value_cache(model, cached_tokens)
    return whole / tensor_parallel + RUNTIME


def gpu_for_sharing(engine: float, learner: float, share: float) -> float:
    """Return the smallest GPU that holds vLLM in its share, and the learner in the rest."""
    return max(engine / share, learner / (1 - share))
