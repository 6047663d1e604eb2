"""Sampling with vLLM. Each engine has processes of its own, and gets new weights as files."""

import inspect
import itertools
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import psutil
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from cotrain.core.turns import Completion, Request
from cotrain.core.weights import Weights
from cotrain.engines.devices import on_gpu, uses_bf16
from cotrain.engines.renderer import Renderer
from cotrain.engines.sampling.drafts import Draft, start_drafts
from cotrain.errors import UserError, suggest

ADAPTER_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # those that vLLM has kernels for
NARROWEST_HEAD = 32
# An engine would mistake the learner's ranks for its own, and cannot sleep with the last set.
_NOT_INHERITED = (
    "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT",
    "TORCHELASTIC_USE_AGENT_STORE", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF",
)  # fmt: skip
# A sleeping engine's weights are pinned, and torch would round each block up to a power of two,
# and keep it. `pinned_max_round_threshold_mb` alone is unsafe: torch 2.13 then reuses a cached
# block for a larger request.
_EXACT_PINNING = {"PYTORCH_ALLOC_CONF": "pinned_max_cached_size_mb:16"}
_QUIET_AND_LOCAL = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # on CPUs, each worker would claim a whole socket
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # a fork cannot use its parent's CUDA
}


@dataclass(frozen=True)
class Placement:
    gpus: range  # among those that this process sees; on a CPU, only their number matters
    memory_share: float
    sleeps: bool
    options: Mapping[str, Any] = field(default_factory=dict)  # the user's


def check_options(options: Mapping[str, Any]) -> None:
    from vllm import LLM, EngineArgs

    known = {*inspect.signature(LLM).parameters, *(option.name for option in fields(EngineArgs))}
    if unknown := min(options.keys() - known, default=None):
        raise UserError(f"compute.vllm.options: vLLM has no '{unknown}'; {suggest(unknown, known)}")


def unservable(config: Any, has_adapter: bool) -> str | None:
    """Say why vLLM would fail on this model, or compute another one than the learner does."""
    for name, value in _QUIET_AND_LOCAL.items():
        os.environ.setdefault(name, value)
    from vllm import ModelRegistry
    from vllm.model_executor.models import supports_lora

    width = getattr(config.get_text_config(), "head_dim", None) or NARROWEST_HEAD
    if width < NARROWEST_HEAD:
        return f"its attention heads are only {width} wide"
    ours = MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type)
    # As with the text part of a multimodal model: tensors' names differ, and vLLM skips them.
    if config.architectures != [ours]:
        return f"it is saved as {config.architectures}, and trained as {ours}"
    if ours not in ModelRegistry.get_supported_archs():
        return f"it does not know {ours}"
    if has_adapter and not supports_lora(ModelRegistry.models[ours].load_model_cls()):
        return f"it has no LoRA for {ours}"
    return None


class VllmEngine:
    """One base model, with the adapters of any number of policies or the weights of one."""

    def __init__(
        self,
        base: Weights,
        renderers: Mapping[str, Renderer],
        adapter_ranks: Sequence[int],
        placement: Placement,
        fully_tuned: bool = False,
    ) -> None:
        """Start with a renderer a policy. A `fully_tuned` engine then needs `load_weights`."""
        self._renderers, self._fully_tuned = renderers, fully_tuned
        self._weights: Path | None = None
        self._stale = fully_tuned
        self._adapters: dict[str, Any] = {}
        self._adapter_ids = itertools.count(1)
        self._sleeps, self._asleep = placement.sleeps and on_gpu(), False
        with _environment(placement.gpus):
            from vllm import LLM

            self._llm = LLM(
                base.base,
                revision=base.revision,
                tokenizer_revision=base.revision,
                trust_remote_code=base.trust_remote_code,
                dtype="bfloat16" if uses_bf16() else "float32",
                generation_config="vllm",  # not the checkpoint's top-k and penalties
                logprobs_mode="processed_logprobs",  # at the sampling temperature
                tensor_parallel_size=len(placement.gpus),
                enable_sleep_mode=self._sleeps,
                use_tqdm_on_load=False,
                worker_extension_cls=f"{__name__}.WorkerExtension",
                **_memory_options(placement) | dict(placement.options),
                **_adapter_options(adapter_ranks),
            )
        self._llm.collective_rpc("end_with", args=(os.getpid(),))

    def sample(self, policy: str, requests: Sequence[Request]) -> list[Completion]:
        self._wake()
        drafts = start_drafts(requests, self._renderers[policy])
        fitting = [draft for draft in drafts if draft.limit > 0]
        outputs = self._llm.generate(
            [{"prompt_token_ids": [*draft.prompt_ids, *draft.forced]} for draft in fitting],
            [self._parameters(draft) for draft in fitting],
            lora_request=self._adapters.get(policy),
            use_tqdm=False,
        )
        for draft, output in zip(fitting, outputs, strict=True):
            _copy(output, draft)
        return [draft.completion() for draft in drafts]

    def load_adapter(self, policy: str, folder: Path) -> None:
        """Serve an adapter, whose folder must last until the policy's next one."""
        from vllm.lora.request import LoRARequest

        # Under a name or id that it has seen, vLLM would serve the old weights or their cache.
        number = next(self._adapter_ids)
        self._adapters[policy] = LoRARequest(f"{policy}-{number}", number, str(folder))

    def load_weights(self, folder: Path) -> None:
        """Sample with these weights from now on. The folder must last until the next ones."""
        self._weights, self._stale = folder, True

    def sleep(self) -> None:
        """Free the GPU. Frozen weights move to the host, and tuned ones are read again later."""
        if self._sleeps and not self._asleep:
            self._llm.sleep(level=2 if self._fully_tuned else 1)
            self._asleep, self._stale = True, self._fully_tuned

    def close(self) -> None:
        self._llm.llm_engine.engine_core.shutdown()

    def _wake(self) -> None:
        if self._asleep:
            self._llm.wake_up(tags=["weights"])  # first, so that loading has room
        if self._stale:
            assert self._weights
            self._llm.collective_rpc("take_weights", args=(str(self._weights),))
        if self._asleep:
            self._llm.wake_up(tags=["kv_cache"])
        if self._stale and not self._llm.reset_prefix_cache():
            raise RuntimeError("vLLM kept the prompts that it had cached under the old weights")
        self._asleep = self._stale = False

    def _parameters(self, draft: Draft) -> Any:
        from vllm import SamplingParams

        needed, room = len(draft.prompt_ids) + draft.limit, self._llm.model_config.max_model_len
        if needed > room:
            raise UserError(
                f"compute.vllm: a turn may take {needed} tokens, and the engine has memory for "
                f"{room}; raise memory_share or tensor_parallel"
            )
        if draft.forced:
            return SamplingParams(max_tokens=1, prompt_logprobs=0)
        request = draft.request
        return SamplingParams(
            max_tokens=draft.limit,
            temperature=request.temperature,
            top_p=request.top_p,
            top_k=request.top_k or -1,
            seed=request.seed,
            logprobs=0,
            stop=list(request.stops),
            stop_token_ids=sorted(draft.renderer.stop_ids),
            ignore_eos=True,  # the policy's stop tokens alone end a turn
            skip_special_tokens=False,  # a tag may be one, and stop strings must see it
            spaces_between_special_tokens=False,
        )


class WorkerExtension:
    """vLLM mixes this into its workers."""

    def end_with(self, owner: int) -> None:
        """End with the job's process, or the engine of a killed job would hold on to its GPU."""

        def watch() -> None:
            psutil.Process(owner).wait()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()

    def take_weights(self: Any, folder: str) -> None:
        self.reload_weights(weights_path=folder)
        model = self.model_runner.get_model()
        # On a CPU, a head that is tied to the embeddings computes with a packed copy of its own.
        if not on_gpu() and (head := getattr(model, "lm_head", None)):
            head.quant_method.process_weights_after_loading(head)


def _copy(result: Any, draft: Draft) -> None:
    output = result.outputs[0]
    logprobs = result.prompt_logprobs[-len(draft.forced) :] if draft.forced else output.logprobs
    for token, scores in zip(draft.forced or output.token_ids, logprobs, strict=True):
        draft.add(token, scores[token].logprob)
        if draft.finish:
            return
    draft.finish = "stop" if output.finish_reason == "stop" else "length"


def _memory_options(placement: Placement) -> dict[str, Any]:
    if on_gpu():  # -1: the model's whole context, or as much of it as there is memory for
        return {"gpu_memory_utilization": placement.memory_share, "max_model_len": -1}
    return {"gpu_memory_utilization": 0.1, "kv_cache_memory_bytes": 1 << 30, "enforce_eager": True}


def _adapter_options(ranks: Sequence[int]) -> dict[str, Any]:
    if not ranks:
        return {}
    if max(ranks) > ADAPTER_RANKS[-1]:
        raise UserError(f"lora.rank: vLLM serves ranks up to {ADAPTER_RANKS[-1]}")
    largest = next(rank for rank in ADAPTER_RANKS if rank >= max(ranks))
    return {"enable_lora": True, "max_loras": len(ranks), "max_lora_rank": largest}


@contextmanager
def _environment(gpus: range) -> Iterator[None]:
    """Set what the engine's processes inherit, and undo it with vLLM's own changes."""
    before = dict(os.environ)
    during = _QUIET_AND_LOCAL | {k: v for k, v in before.items() if k not in _NOT_INHERITED}
    if on_gpu():
        visible = before.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",")[gpus.start : gpus.stop] if visible else map(str, gpus)
        during["CUDA_VISIBLE_DEVICES"] = ",".join(names)
        during |= _EXACT_PINNING
    _replace_environment(during)
    try:
        yield
    finally:
        _replace_environment(before)


def _replace_environment(variables: Mapping[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)
