"""The arithmetic of GPU memory, in bytes on one GPU. None of it has been checked on a GPU."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from cotrain.config.training import Compute
from cotrain.doctor.findings import GB
from cotrain.doctor.sizes import ModelSize

BF16, FP32 = 2, 4
MOMENTS = 2 * FP32  # Adam's
RUNTIME = 2 * GB  # CUDA's context, workspaces and fragmentation
LOGIT_CHUNK = 256


@dataclass(frozen=True)
class Held:
    """A policy, as a job holds it."""

    model: ModelSize
    base: Hashable  # equal for policies that start from the same weights
    trained: int = 0  # parameters; none if it is frozen
    is_adapter: bool = False
    has_reference: bool = False

    @property
    def tunes_all(self) -> bool:
        return self.trained > 0 and not self.is_adapter


@dataclass(frozen=True)
class State:
    """Weights, gradients and optimiser state, for one rank."""

    gpu: float
    host: float = 0


def distinct_models(policies: Sequence[Held]) -> list[ModelSize]:
    """Adapters and frozen policies share their base. A fully tuned policy has its own."""
    shared = {policy.base: policy.model for policy in policies if not policy.tunes_all}
    return [*shared.values(), *(policy.model for policy in policies if policy.tunes_all)]


def learner_state(policies: Sequence[Held], compute: Compute, ranks: int) -> State:
    trained = sum(policy.trained for policy in policies)
    references = sum(policy.trained for policy in policies if policy.has_reference)
    bases = sum({p.base: p.model.parameters for p in policies if not p.tunes_all}.values())
    if compute.sharding == "none":
        return State(BF16 * bases + (FP32 + FP32 + MOMENTS) * trained + FP32 * references)
    gradients = FP32 * trained / ranks
    optimizer = (FP32 + MOMENTS) * trained / ranks
    if compute.sharding == "zero2":
        fixed, movable = BF16 * (bases + trained + references) + gradients, optimizer
    else:
        bases = sum(p.model.parameters * (1 + p.has_reference) for p in policies if not p.tunes_all)
        fixed, movable = gradients, optimizer + BF16 * (bases + trained + references) / ranks
    return State(fixed, movable) if compute.offload else State(fixed + movable)


def backward_pass(policy: Held, compute: Compute, tokens: int) -> float:
    """What one micro-batch needs besides the learner's state."""
    model = policy.model
    one_layer = BF16 * tokens * (10 * model.width + 4 * model.feed_forward)
    if compute.recomputes(model.parameters):
        activations = one_layer + FP32 * tokens * model.width * model.layers
    else:
        activations = one_layer * model.layers
    logits = 3 * FP32 * min(tokens, LOGIT_CHUNK) * model.vocabulary  # with log-softmax and gradient
    if compute.sharding == "zero3":  # the embeddings and two layers are gathered at a time
        copies = model.vocabulary * model.width + 2 * model.parameters / model.layers
    else:  # autocast keeps a bf16 copy of fp32 weights
        copies = model.parameters if policy.tunes_all and compute.sharding == "none" else 0
    return activations + logits + BF16 * copies


def key_value_cache(model: ModelSize, tokens: int) -> int:
    return 2 * BF16 * model.layers * model.key_width * tokens


def vllm_engine(model: ModelSize, cached_tokens: int, tensor_parallel: int) -> float:
    whole = BF16 * model.parameters + key_value_cache(model, cached_tokens)
    return whole / tensor_parallel + RUNTIME


def gpu_for_sharing(engine: float, learner: float, share: float) -> float:
    """The smallest GPU on which vLLM fits in its share, and the learner's state in the rest."""
    return max(engine / share, learner / (1 - share))
