"""Estimate what each job needs: the formulas, applied to what the job loads.

An update holds the learner's state, one micro-batch's activations, its logits and CUDA's own
memory. Sampling with vLLM holds bf16 weights and a cache for 16 turns within `memory_share`, and
beside that the learner's state and the sleeping engines. Activations are those of a dense model.
The terms for logits and for the output layer's gradient are tested against the tensors that the
code allocates, and those for CUDA and for a process are allowances.

A node holds each rank's and engine's process, offloaded state with its pinned buffers, the frozen
weights of sleeping engines, one float32 policy while it is saved, and the files in TMPDIR. Weights
load one tensor at a time through the page cache. Under ZeRO, each rank first copies an adapter's
base, a merged adapter, or a family whose tensors transformers rearranges.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from cotrain.config.policy import Lora
from cotrain.config.training import SAMPLING_SHARE, Compute
from cotrain.core.roles import Role
from cotrain.doctor import formulas
from cotrain.doctor.findings import amount
from cotrain.doctor.formulas import BF16, FP32, PROCESS, RUNTIME, SLEEPING_ENGINE, Held, State
from cotrain.doctor.sizes import Sizes
from cotrain.pipeline.keys import WeightsRef
from cotrain.pipeline.plan import Job, Plan
from cotrain.pipeline.specs import (
    CritiquesSpec,
    DatasetSpec,
    GenerateSpec,
    JudgeSpec,
    RoundSpec,
    SftSpec,
)

PROMPT_TOKENS = 256  # assumed, since the problems may not have been read yet
VLLM_TURNS = 16  # vLLM runs with room for one, but slowly


@dataclass(frozen=True)
class Need:
    """In bytes. `learning` and `sampling` are the smallest GPU that each phase fits on."""

    weights: float  # with gradients and optimiser state: the part that is no guess
    learning: float = 0
    sampling: float = 0
    host_per_rank: float = 0
    host_per_node: float = 0  # what only one of a node's ranks holds
    scratch: float = 0  # in each node's TMPDIR

    @property
    def gpu(self) -> float:
        return max(self.learning, self.sampling)

    def host(self, ranks: int) -> float:
        """Return the memory of a node that runs this many ranks."""
        return ranks * self.host_per_rank + self.host_per_node

    def __str__(self) -> str:
        phases = f" (update {amount(self.learning)}, sampling {amount(self.sampling)})"
        return amount(self.gpu) + (phases if self.learning and self.sampling else "")


def job_need(plan: Plan, job: Job, sizes: Sizes) -> Need | None:
    """Estimate a job's memory, unless it has no GPU, or pretrains the tiny lab model."""
    spec, request = job.spec(), plan.resources[job.rule]
    if not request.gpu:
        return None
    ranks = (request.nodes or 1) * request.gpu
    span = min(plan.compute.vllm.tensor_parallel, request.gpu)
    vllm = plan.compute.vllm.model_copy(update={"tensor_parallel": span})
    compute = plan.compute.model_copy(update={"vllm": vllm})
    if isinstance(spec, SftSpec):
        return _sft(spec, sizes, compute, ranks)
    if isinstance(spec, RoundSpec):
        return _round(spec, sizes, compute, ranks)
    if isinstance(spec, GenerateSpec | DatasetSpec):
        return _sampling_only(spec.weights.values(), longest_turn(spec.roles), sizes, compute)
    if isinstance(spec, JudgeSpec):  # whole models take turns, and a response is like a critique
        turn = PROMPT_TOKENS + 2 * spec.role.max_new_tokens
        return _sampling_only([spec.sittings[0].evaluator], turn, sizes, compute)
    if isinstance(spec, CritiquesSpec):
        teacher = spec.settings.teacher if spec.teacher else None
        turn = PROMPT_TOKENS + spec.generator.max_new_tokens
        turn += teacher.max_new_tokens if teacher else 0
        return _sampling_only(filter(None, [spec.solver, spec.teacher]), turn, sizes, compute)
    return None


def longest_turn(roles: Mapping[str, Role]) -> int:
    """Estimate the longest turn, which may quote the others' or fill its stated context."""
    quoted = PROMPT_TOKENS + sum(role.max_new_tokens for role in roles.values())
    return max(role.max_context or quoted for role in roles.values())


def _held(start: WeightsRef, lora: Lora | None, sizes: Sizes) -> Held:
    return Held(
        sizes.model(start),
        start.base,
        trained=sizes.trained(start, lora),
        is_adapter=lora is not None,
        packed=sizes.packed(start, lora),
        shares_base=sizes.shares_base(start),
        merges=lora is None and start.adapter is not None,
    )


def _sft(spec: SftSpec, sizes: Sizes, compute: Compute, ranks: int) -> Need:
    settings = spec.settings
    assert settings.lora != "policy"
    # TRL takes the logits in chunks for every family.
    policy = replace(_held(spec.start, settings.lora, sizes), packed=True)
    sequences = min(compute.micro_batch, settings.batch_size)
    length = min(settings.max_length, policy.model.context)
    need = _learning([policy], [sequences * length], compute, ranks)
    masks = (1 + BF16) * sequences * length**2  # its rows are padded
    return replace(need, learning=need.learning + masks)


def _learning(
    policies: Sequence[Held], tokens: Sequence[int], compute: Compute, ranks: int
) -> Need:
    """Estimate the update's memory, given the tokens of each policy's largest micro-batch."""
    state = formulas.learner_state(policies, compute, ranks)
    update = max(
        max(formulas.backward_pass(p, compute, count), formulas.optimizer_step(p, compute, ranks))
        for p, count in zip(policies, tokens, strict=True)
        if p.trained
    )
    return Need(
        state.gpu,
        learning=state.gpu + formulas.zero_buckets(policies, compute) + update + RUNTIME,
        host_per_rank=PROCESS + state.host + formulas.loading(policies, compute),
        host_per_node=FP32 * max(policy.trained for policy in policies),  # gathered, to save it
    )


def _round(spec: RoundSpec, sizes: Sizes, compute: Compute, ranks: int) -> Need:
    voices, turn = spec.voices(), longest_turn(spec.roles)
    held = {
        name: Held(sizes.model(policy.start), policy.start.base)
        if policy.frozen
        else replace(
            _held(policy.start, policy.lora, sizes), has_reference=spec.reference(name) != "none"
        )
        for name, policy in spec.policies.items()
        if policy.start.base.kind != "endpoint"
    }
    originals = {spec.roles[voice.previous].policy for voice in voices.values() if voice.previous}
    trailing = [replace(held[name], trained=0, has_reference=False) for name in sorted(originals)]
    policies = [*held.values(), *trailing]
    speaking = {role.policy for name, role in spec.roles.items() if voices[name].samples}
    speakers = [*(policy for name, policy in held.items() if name in speaking), *trailing]
    if compute.sampler != "transformers":  # vLLM has the frozen ones
        policies = [policy for policy in policies if policy.trained]
    tokens = [max(formulas.pass_tokens(policy, compute), turn) for policy in policies]
    need = _learning(policies, tokens, compute, ranks)
    if not spec.generates():
        return need
    resident = need.weights + formulas.zero_buckets(policies, compute)
    if compute.sampler == "transformers":
        copies = _weights(speakers) if compute.sharding == "zero3" else 0  # the sampler's own
        sampling = _with_transformers(speakers, turn, compute, State(resident + copies))
        return replace(need, learning=need.learning + copies, sampling=sampling)
    # The learner reads entropies while vLLM is awake, and torch keeps that memory afterwards.
    reading = max(
        formulas.forward_pass(p, compute, count) for p, count in zip(policies, tokens, strict=True)
    )
    return _beside_vllm(need, resident + reading, speakers, turn, compute)


def _beside_vllm(
    need: Need, learner: float, speakers: Sequence[Held], turn: int, compute: Compute
) -> Need:
    """Add the engines to what a round needs. `learner` stays on the GPU while they sample."""
    engines = len(formulas.distinct_models(speakers))
    others = learner + (engines - 1) * SLEEPING_ENGINE + RUNTIME
    awake = _largest_engine(speakers, turn, compute)
    # Frozen weights sleep in the host's memory. Tuned ones are read from their files again.
    asleep = _weights([p for p in speakers if not p.tunes_all]) / compute.vllm.tensor_parallel
    files = sum((BF16 if policy.tunes_all else FP32) * policy.trained for policy in speakers)
    return replace(
        need,
        learning=need.learning + engines * SLEEPING_ENGINE,
        sampling=formulas.gpu_for_sharing(awake, others, compute.vllm.memory_share),
        host_per_rank=need.host_per_rank + engines * PROCESS + asleep,
        host_per_node=need.host_per_node + files,  # TMPDIR may be in memory
        scratch=files,
    )


def _sampling_only(
    weights: Iterable[WeightsRef], turn: int, sizes: Sizes, compute: Compute
) -> Need | None:
    policies = [Held(sizes.model(ref), ref.base) for ref in weights if ref.base.kind != "endpoint"]
    if not policies:
        return None
    if compute.sampler == "transformers":
        state = State(_weights(policies))
        sampling = _with_transformers(policies, turn, compute, state)
        return Need(state.gpu, sampling=sampling, host_per_rank=PROCESS)
    engines, parallel = len(formulas.distinct_models(policies)), compute.vllm.tensor_parallel
    largest = BF16 * max(policy.model.parameters for policy in policies)
    awake, others = _largest_engine(policies, turn, compute), (engines - 1) * SLEEPING_ENGINE
    asleep = _weights(policies) / parallel if engines > 1 else 0  # all of them, as they swap
    return Need(
        largest / parallel,
        sampling=formulas.gpu_for_sharing(awake, others, SAMPLING_SHARE),
        host_per_rank=(1 + engines) * PROCESS + asleep,
    )


def _weights(policies: Sequence[Held]) -> int:
    return BF16 * sum(model.parameters for model in formulas.distinct_models(policies))


def _with_transformers(
    policies: Sequence[Held], turn: int, compute: Compute, state: State
) -> float:
    tokens = compute.sampling_batch * turn
    return state.gpu + max(formulas.key_value_cache(p.model, tokens) for p in policies) + RUNTIME


def _largest_engine(policies: Sequence[Held], turn: int, compute: Compute) -> float:
    """Return the memory of the largest engine, since one is awake at a time."""
    parallel = compute.vllm.tensor_parallel
    return max(formulas.vllm_engine(p.model, VLLM_TURNS * turn, parallel) for p in policies)
