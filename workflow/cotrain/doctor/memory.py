"""Each job's memory: the formulas, applied to what the job loads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from cotrain.config.training import SAMPLING_SHARE, Compute, Request
from cotrain.core.roles import Role
from cotrain.doctor import formulas
from cotrain.doctor.findings import Finding, amount
from cotrain.doctor.formulas import BF16, RUNTIME, Held, State
from cotrain.doctor.sizes import Sizes
from cotrain.pipeline.keys import WeightsRef
from cotrain.pipeline.plan import Job, Plan
from cotrain.pipeline.specs import CritiquesSpec, GenerateSpec, JudgeSpec, RoundSpec, SftSpec

PROMPT_TOKENS = 256  # assumed, since the problems may not have been read yet
VLLM_TURNS = 16  # vLLM runs with room for one, but slowly
_LEARN_IN_LESS = "use LoRA, or more GPUs with compute.sharding; docs/installing.md lists more ways"
_SAMPLE_IN_LESS = "raise compute.vllm.tensor_parallel and the rule's gpu"


@dataclass(frozen=True)
class Need:
    """In bytes. `learning` and `sampling` are the smallest GPU that each phase fits on."""

    weights: float  # with gradients and optimiser state: the part that is no guess
    learning: float = 0
    sampling: float = 0
    host: float = 0  # for each rank: what is offloaded, and vLLM's weights while it sleeps

    @property
    def gpu(self) -> float:
        return max(self.learning, self.sampling)

    def __str__(self) -> str:
        phases = f" (update {amount(self.learning)}, sampling {amount(self.sampling)})"
        return amount(self.gpu) + (phases if self.learning and self.sampling else "")


def job_need(plan: Plan, job: Job, sizes: Sizes) -> Need | None:
    """None for jobs without a GPU, and for pretraining, whose model is tiny."""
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
    if isinstance(spec, GenerateSpec):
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
    """A role's prompt may quote the others' turns, and a dialogue may fill its stated context."""
    quoted = PROMPT_TOKENS + sum(role.max_new_tokens for role in roles.values())
    return max(role.max_context or quoted for role in roles.values())


def check_memory(plan: Plan, sizes: Sizes, capacity: float | None) -> Iterator[Finding]:
    """One line for each rule and figure, which names its arms. `capacity` is one GPU's memory."""
    needs = {key: need for key, job in plan.jobs.items() if (need := job_need(plan, job, sizes))}
    if not needs:
        yield Finding("note", "no job loads a model onto a GPU")
        return
    jobs_of = _jobs_by_arm(plan)
    for rule, request in plan.resources.items():
        alike: dict[str, dict[str, Need]] = {}
        for arm, keys in jobs_of.items():
            if own := [needs[key] for key in keys & needs.keys() if plan.jobs[key].rule == rule]:
                need = max(own, key=lambda need: need.gpu)
                alike.setdefault(str(need), {})[arm] = need
        for arms in alike.values():
            need = max(arms.values(), key=lambda need: need.host)
            yield from _judge(f"{rule} of {', '.join(arms)}", need, request, capacity)
    if capacity is None:
        yield Finding("note", "to compare these with your GPUs, add --gpu-memory GB")


def _judge(subject: str, need: Need, request: Request, capacity: float | None) -> Iterator[Finding]:
    text = f"{subject}: {need}"
    if capacity is None:
        yield Finding("note", text)
    elif need.gpu <= capacity:
        yield Finding("ok", text)
    else:
        text += f", but a GPU has {amount(capacity)}"
        fix = _LEARN_IN_LESS if need.learning else _SAMPLE_IN_LESS
        yield Finding("problem" if need.weights > capacity else "warning", text, fix)
    host = need.host * (request.gpu or 1)
    if request.mem_mb and host > request.mem_mb * 2**20:
        text = f"{subject}: parks {amount(host)} in each node's memory; mem_mb is {request.mem_mb}"
        yield Finding("warning", text, "raise mem_mb under resources")


def _jobs_by_arm(plan: Plan) -> dict[str, set[str]]:
    last: dict[str, list[str]] = {}
    for snapshot in plan.snapshots:
        refs = filter(
            None, [snapshot.training, *snapshot.generations.values(), *snapshot.critiques.values()]
        )
        last.setdefault(snapshot.arm, []).extend(ref.name for ref in refs)
    return {arm: plan.ancestry(keys) for arm, keys in last.items()}


def _sft(spec: SftSpec, sizes: Sizes, compute: Compute, ranks: int) -> Need:
    settings, model = spec.settings, sizes.model(spec.start)
    assert settings.lora != "policy"
    trained = sizes.trained(spec.start, settings.lora)
    policy = Held(model, spec.start.base, trained, is_adapter=settings.lora is not None)
    sequences = min(compute.micro_batch, settings.batch_size)
    tokens = sequences * min(settings.max_length, model.context)
    state = formulas.learner_state([policy], compute, ranks)
    learning = state.gpu + formulas.backward_pass(policy, compute, tokens) + RUNTIME
    return Need(state.gpu, learning=learning, host=state.host)


def _round(spec: RoundSpec, sizes: Sizes, compute: Compute, ranks: int) -> Need:
    policies = [
        Held(
            sizes.model(policy.start),
            policy.start.base,
            trained=0 if policy.frozen else sizes.trained(policy.start, policy.lora),
            is_adapter=policy.lora is not None,
            has_reference=spec.anchor(name) != "none",
        )
        for name, policy in spec.policies.items()
    ]
    for role in spec.build().trailing.values():
        original = policies[list(spec.policies).index(spec.roles[role].policy)]
        policies.append(replace(original, trained=0, has_reference=False))
    turn = longest_turn(spec.roles)
    tokens = max(compute.tokens_per_pass(on_gpu=True), turn)
    state = formulas.learner_state(policies, compute, ranks)
    one_pass = max(formulas.backward_pass(p, compute, tokens) for p in policies if p.trained)
    learning = state.gpu + one_pass + RUNTIME
    if compute.sampler == "transformers":
        sampling = _with_transformers(policies, turn, compute, state)
        if compute.sharding == "zero3":  # the sampler keeps whole copies of its own
            learning, sampling = learning + _weights(policies), sampling + _weights(policies)
        return Need(state.gpu, learning, sampling, state.host)
    engine = _largest_engine(policies, turn, compute)
    sampling = formulas.gpu_for_sharing(engine, state.gpu + RUNTIME, compute.vllm.memory_share)
    asleep = _weights(policies) / compute.vllm.tensor_parallel
    return Need(state.gpu, learning, sampling, state.host + asleep)


def _sampling_only(
    weights: Iterable[WeightsRef], turn: int, sizes: Sizes, compute: Compute
) -> Need:
    policies = [Held(sizes.model(ref), ref.base) for ref in weights]
    if compute.sampler == "transformers":
        state = State(_weights(policies))
        return Need(state.gpu, sampling=_with_transformers(policies, turn, compute, state))
    largest = BF16 * max(policy.model.parameters for policy in policies)
    sampling = _largest_engine(policies, turn, compute) / SAMPLING_SHARE
    return Need(largest / compute.vllm.tensor_parallel, sampling=sampling)


def _weights(policies: Sequence[Held]) -> int:
    return BF16 * sum(model.parameters for model in formulas.distinct_models(policies))


def _with_transformers(
    policies: Sequence[Held], turn: int, compute: Compute, state: State
) -> float:
    tokens = compute.sampling_batch * turn
    return state.gpu + max(formulas.key_value_cache(p.model, tokens) for p in policies) + RUNTIME


def _largest_engine(policies: Sequence[Held], turn: int, compute: Compute) -> float:
    """One engine is awake at a time."""
    parallel = compute.vllm.tensor_parallel
    return max(formulas.vllm_engine(p.model, VLLM_TURNS * turn, parallel) for p in policies)
