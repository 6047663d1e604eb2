"""Load and save policies. What is saved opens with plain `from_pretrained`."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from cotrain.config.policy import Lora
from cotrain.core.weights import Weights
from cotrain.engines.architectures import FAST_FAMILIES
from cotrain.engines.codec import Codec
from cotrain.engines.cpu import compute_in_float32, keep_freed_memory
from cotrain.engines.devices import device, on_gpu, uses_flash_attention, working_dtype
from cotrain.engines.pretrained import load_pretrained, loading, without_tensors
from cotrain.errors import UserError
from cotrain.store.atomic import atomic


@dataclass
class LoadedPolicy:
    model: Any  # a causal model of transformers, perhaps wrapped by peft
    tokenizer: Any

    @cached_property
    def codec(self) -> Codec:
        return Codec(self.tokenizer, self.model.config, self.model.generation_config)

    @property
    def width(self) -> int:
        return int(self.model.config.get_text_config().hidden_size)

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    def save(self, folder: Path, weights: Mapping[str, torch.Tensor] | None = None) -> None:
        """`weights` stand in for the trained parameters, which may be sharded or rounded."""
        with atomic(folder) as scratch:
            self.write_weights(scratch, self.trainable() if weights is None else weights)
            self.tokenizer.save_pretrained(scratch)

    def write_weights(self, folder: Path, weights: Mapping[str, torch.Tensor]) -> None:
        trained = self.trainable()
        if not trained or any(name not in weights or not weights[name].numel() for name in trained):
            raise RuntimeError("refusing to save a policy with missing or empty tensors")
        # By identity, since a tied weight has two names.
        whole = {id(parameter): weights[name].detach() for name, parameter in trained.items()}
        state = self.model.state_dict(keep_vars=True)
        state = {name: whole.get(id(tensor), tensor) for name, tensor in state.items()}
        if self.has_adapter:  # peft would otherwise ask the hub whether the vocabulary has changed
            self.model.save_pretrained(folder, state_dict=state, save_embedding_layers=False)
            return
        self.model.save_pretrained(folder, state_dict=state)
        config = copy.deepcopy(self.model.config)
        config.dtype = next(iter(weights.values())).dtype  # not that of the rounded parameters
        config.save_pretrained(folder)

    @property
    def has_adapter(self) -> bool:
        return hasattr(self.model, "peft_config")


class ModelLoader:
    """Gives each policy modules of its own, while frozen base weights are in memory only once.

    No adapter is ever switched, so one policy's gradients cannot reach another's optimiser.
    """

    def __init__(self, sharding: str = "none", compact: bool = True) -> None:
        """`compact` lets frozen weights stay bf16 on a CPU, which only our own engines expect."""
        self._compact = compact and sharding == "none"
        self._bases: dict[tuple[str, str | None], Any] = {}
        # DeepSpeed moves a model itself, and ZeRO-3 takes its weights apart for one engine alone.
        self._device = device() if sharding == "none" else torch.device("cpu")
        self._shares_bases = sharding != "zero3"
        if on_gpu():
            # cuDNN's attention builds a graph for each shape, and here each token has a new one.
            torch.backends.cuda.enable_cudnn_sdp(False)
        else:
            keep_freed_memory()

    def frozen(self, weights: Weights) -> LoadedPolicy:
        model = _with_adapter(self._shared_base(weights), weights, trainable=False)
        return LoadedPolicy(model.eval(), _tokenizer(weights))

    def trainable(self, weights: Weights, lora: Lora | None, seed: int) -> LoadedPolicy:
        """Tune all weights, go on with the adapter that `weights` has, or add a new one."""
        if lora is None:
            base = _base(weights, torch.float32).to(self._device)
            model = _with_adapter(base, weights, trainable=False)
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

    def _frozen_base(self, weights: Weights) -> Any:
        if on_gpu() or working_dtype() != torch.float32:
            return _base(weights, working_dtype()).to(self._device).requires_grad_(False)
        config = load_config(weights)
        fits = self._compact and config.model_type in FAST_FAMILIES
        dtype = torch.bfloat16 if fits and config.dtype == torch.bfloat16 else torch.float32
        base = _base(weights, dtype).requires_grad_(False)
        compute_in_float32(base)
        return base

    def _shared_base(self, weights: Weights) -> Any:
        name = (weights.base, weights.revision)
        if name not in self._bases:
            base = self._frozen_base(weights)
            if not self._shares_bases:
                return base
            self._bases[name] = base
        base = self._bases[name]
        return copy.deepcopy(base, memo={id(weight): weight for weight in base.parameters()})


def load_config(weights: Weights) -> Any:
    return load_pretrained(AutoConfig, weights)


def count_parameters(weights: Weights) -> int:
    """Of the base model, without loading it."""
    return int(without_tensors(load_config(weights), weights).num_parameters())


def load_codec(weights: Weights) -> Codec:
    """Without the model's weights."""
    try:
        defaults = GenerationConfig.from_pretrained(weights.base, revision=weights.revision)
    except OSError:  # the file is optional
        defaults = None
    return Codec(_tokenizer(weights), load_config(weights), defaults)


def _base(weights: Weights, dtype: torch.dtype) -> Any:
    model, report = load_pretrained(
        AutoModelForCausalLM, weights, dtype=dtype, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"the model {weights.base} lacks {len(missing)} tensors: {missing[0]}, ...")
    # Only stop tokens are taken from a checkpoint's generation defaults, and saving rejects some.
    stop_ids = model.generation_config.eos_token_id
    model.generation_config = type(model.generation_config)(eos_token_id=stop_ids)
    if uses_flash_attention() and model.config.model_type in FAST_FAMILIES:
        model.set_attn_implementation("flash_attention_2")
    return model


def _tokenizer(weights: Weights) -> Any:
    return load_pretrained(AutoTokenizer, weights)


def _with_adapter(base: Any, weights: Weights, trainable: bool) -> Any:
    if weights.adapter is None:
        return base
    from peft import PeftModel  # slow to import, and full tuning does without it

    with loading(weights.adapter):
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
