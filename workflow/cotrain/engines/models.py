"""Load and save policies. What is saved opens with plain `from_pretrained`."""

import copy
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.modeling_layers import GradientCheckpointingLayer

from cotrain.config.policy import Lora
from cotrain.core.roles import Prompt
from cotrain.core.weights import Weights
from cotrain.engines.cpu import keep_freed_memory, use_onednn
from cotrain.errors import NonFiniteError, UserError
from cotrain.store.atomic import atomic

log = logging.getLogger(__name__)


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def uses_bf16() -> bool:
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


def mixed_precision() -> AbstractContextManager[Any]:
    return torch.autocast(device().type, torch.bfloat16, enabled=uses_bf16())


@dataclass
class LoadedPolicy:
    model: Any  # a causal model of transformers, perhaps wrapped by peft
    tokenizer: Any

    def encode(self, prompt: Prompt) -> list[int]:
        if not prompt.chat:
            return self.tokenizer.encode(prompt.text + prompt.opening)
        if not self.tokenizer.chat_template:
            raise UserError(f"chat: {self.tokenizer.name_or_path} has no chat template")
        message = [{"role": "user", "content": prompt.text.strip()}]
        text = self.tokenizer.apply_chat_template(
            message, tokenize=False, add_generation_prompt=True
        )
        return self.tokenizer.encode(text + prompt.opening, add_special_tokens=False)

    @property
    def stop_ids(self) -> set[int]:
        """Chat models often end a turn with another token than the tokenizer's EOS."""
        sources = (self.tokenizer, self.model.config, self.model.generation_config)
        declared = [getattr(source, "eos_token_id", None) for source in sources]
        listed = (ids if isinstance(ids, list) else [ids] for ids in declared if ids is not None)
        return set(chain.from_iterable(listed))

    @property
    def context_length(self) -> int:
        return getattr(self.model.config.get_text_config(), "max_position_embeddings", 1 << 30)

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    def check_weights(self) -> None:
        weights = self.trainable()
        if not weights or any(weight.numel() == 0 for weight in weights.values()):
            raise RuntimeError("refusing to save a policy with missing or empty tensors")
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise NonFiniteError("a weight")

    def save(self, folder: Path) -> None:
        self.check_weights()
        is_adapter = hasattr(self.model, "peft_config")
        # peft would otherwise ask the hub whether the vocabulary has changed.
        options = {"save_embedding_layers": False} if is_adapter else {}
        with atomic(folder) as scratch:
            self.model.save_pretrained(scratch, **options)
            self.tokenizer.save_pretrained(scratch)

    def recompute_activations(self) -> None:
        """Gradient checkpointing. The switch in transformers would turn dropout on as well."""
        for layer in self.model.modules():
            if isinstance(layer, GradientCheckpointingLayer):
                layer.forward = partial(_checkpointed, layer.forward)


class ModelLoader:
    """Gives each policy modules of its own, while frozen base weights are in memory only once.

    No adapter is ever switched, so one policy's gradients cannot reach another's optimiser.
    """

    def __init__(self) -> None:
        self._bases: dict[tuple[str, str | None], Any] = {}
        if device().type == "cpu":
            keep_freed_memory()
        else:  # cuDNN's attention builds a graph for each shape, and here each token has a new one
            torch.backends.cuda.enable_cudnn_sdp(False)
        log.info("device %s, %d threads", device(), torch.get_num_threads())

    def frozen(self, weights: Weights) -> LoadedPolicy:
        model = _with_adapter(self._shared_base(weights), weights, trainable=False)
        return LoadedPolicy(model.eval(), _tokenizer(weights))

    def trainable(self, weights: Weights, lora: Lora | None, seed: int) -> LoadedPolicy:
        """Tune all weights, go on with the adapter that `weights` has, or add a new one."""
        if lora is None:
            model = _with_adapter(_base(weights, torch.float32), weights, trainable=False)
            model = (model.merge_and_unload() if weights.adapter else model).requires_grad_()
        elif weights.adapter:
            model = _with_adapter(self._shared_base(weights), weights, trainable=True)
        else:
            model = _with_new_adapter(self._shared_base(weights), lora, seed, weights.revision)
        return LoadedPolicy(model.eval(), _tokenizer(weights))

    def reference(self, weights: Weights, lora: Lora | None) -> LoadedPolicy:
        """Frozen, but in the precision of the policy that it anchors, so that KL starts at 0."""
        if lora is not None:
            return self.frozen(weights)
        policy = self.trainable(weights, None, seed=0)
        policy.model.requires_grad_(False)
        return policy

    def _shared_base(self, weights: Weights) -> Any:
        name = (weights.base, weights.revision)
        if name not in self._bases:
            dtype = torch.bfloat16 if uses_bf16() else torch.float32
            self._bases[name] = _base(weights, dtype).requires_grad_(False)
            use_onednn(self._bases[name])
        base = self._bases[name]
        return copy.deepcopy(base, memo={id(weight): weight for weight in base.parameters()})


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"cannot load the model {name}: {error}") from error


def _base(weights: Weights, dtype: torch.dtype) -> Any:
    with _loading(weights.base):
        model, report = AutoModelForCausalLM.from_pretrained(
            weights.base,
            revision=weights.revision,
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"the model {weights.base} lacks {len(missing)} tensors: {missing[0]}, ...")
    # Only stop tokens are taken from a checkpoint's generation defaults, and saving rejects some.
    stop_ids = model.generation_config.eos_token_id
    model.generation_config = type(model.generation_config)(eos_token_id=stop_ids)
    return model.to(device())


def _tokenizer(weights: Weights) -> Any:
    with _loading(weights.base):
        return AutoTokenizer.from_pretrained(
            weights.base, revision=weights.revision, trust_remote_code=False
        )


def _with_adapter(base: Any, weights: Weights, trainable: bool) -> Any:
    if weights.adapter is None:
        return base
    from peft import PeftModel  # slow to import, and full tuning does without it

    with _loading(weights.adapter):
        model = PeftModel.from_pretrained(base, weights.adapter, is_trainable=trainable)
    model.active_peft_config.base_model_name_or_path = weights.base
    return model


def _with_new_adapter(base: Any, lora: Lora, seed: int, revision: str | None) -> Any:
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha,
        lora_dropout=lora.dropout,
        target_modules=lora.targets,
    )
    torch.manual_seed(seed)
    try:
        return get_peft_model(base, config, revision=revision)
    except ValueError as error:
        raise UserError(f"lora.targets: {error}") from error


def _checkpointed(forward: Any, *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    return checkpoint(forward, *args, use_reentrant=False, **kwargs)
