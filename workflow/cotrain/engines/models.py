"""Load and save policies. What is saved opens with plain `from_pretrained`."""

import copy
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig

from cotrain.config.policy import Lora
from cotrain.core.weights import NO_TOKENS, Weights, adapter_settings
from cotrain.engines import adapters
from cotrain.engines.architectures import FAST_FAMILIES
from cotrain.engines.cpu import compute_in_float32
from cotrain.engines.devices import device, on_gpu, uses_flash_attention, working_dtype
from cotrain.engines.heap import keep_freed_memory
from cotrain.engines.pretrained import load_pretrained, without_tensors
from cotrain.engines.renderer import Renderer
from cotrain.engines.tokenizing import (
    GENERATION_FILE,
    adapter_file,
    generation_config,
    load_tokenizer,
)
from cotrain.errors import UserError
from cotrain.store.atomic import atomic


@dataclass
class LoadedPolicy:
    model: Any  # a causal model of transformers, perhaps wrapped by peft
    tokenizer: Any
    source: Weights | None = None  # what it was loaded from

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.tokenizer, self.model.config, self.model.generation_config)

    @property
    def width(self) -> int:
        return int(self.model.config.get_text_config().hidden_size)

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: p for name, p in self.model.named_parameters() if p.requires_grad}

    def save(self, folder: Path, weights: Mapping[str, torch.Tensor] | None = None) -> None:
        """Save it, with `weights` for the trained parameters, which may be sharded or rounded."""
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
            if self.source and self.source.adapter:
                adapters.keep_frozen_tensors(self.model, self.source.adapter, folder)
                if file := adapter_file(self.source, GENERATION_FILE):
                    shutil.copyfile(file, folder / GENERATION_FILE)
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
        """Start empty. `compact` lets frozen weights stay bf16 on a CPU, for our own engines."""
        self._compact = compact and sharding == "none"
        self._bases: dict[tuple[str, str | None], Any] = {}
        # ZeRO moves a model tensor by tensor, and ZeRO-3 takes it apart for one engine alone.
        self._device = device() if sharding == "none" else torch.device("cpu")
        self._shares_bases = sharding != "zero3"
        self._rounded_later = sharding != "none" and working_dtype() != torch.float32
        if on_gpu():
            # cuDNN's attention builds a graph for each shape, and here each token has a new one.
            torch.backends.cuda.enable_cudnn_sdp(False)
        else:
            keep_freed_memory()

    def frozen(self, weights: Weights) -> LoadedPolicy:
        return self._on_frozen_base(weights, trainable=False)

    def trainable(self, weights: Weights, lora: Lora | None, seed: int) -> LoadedPolicy:
        """Tune all weights, go on with the adapter that `weights` has, or add a new one."""
        if lora is None:
            return self._whole(weights)
        if weights.adapter:
            return self._on_frozen_base(weights, trainable=True)
        policy = self.frozen(weights)
        policy.model = adapters.with_new_adapter(policy.model, lora, seed, weights.revision).eval()
        return policy

    def reference(self, weights: Weights, lora: Lora | None) -> LoadedPolicy:
        """Frozen, but in the precision of the policy that it anchors, so that KL starts at 0."""
        if lora is not None:
            return self.frozen(weights)
        policy = self._whole(weights)
        policy.model.requires_grad_(False)
        if self._rounded_later and weights.adapter:  # merging has made a float32 copy
            for parameter in policy.model.parameters():
                parameter.data = parameter.data.to(working_dtype())
        return policy

    def _whole(self, weights: Weights) -> LoadedPolicy:
        """Load a model to tune all its weights, with any adapter merged in."""
        tokenizer = load_tokenizer(weights)
        # Left as they are stored, tensors stay mapped to their files, which a node's ranks share.
        as_stored = self._rounded_later and not weights.adapter
        model = self._own_base(weights, None if as_stored else torch.float32, tokenizer)
        if weights.adapter:
            model = adapters.with_merged_adapter(model, weights)
        return LoadedPolicy(model.requires_grad_().eval(), tokenizer, weights)

    def _on_frozen_base(self, weights: Weights, trainable: bool) -> LoadedPolicy:
        tokenizer = load_tokenizer(weights)
        shares = weights.adapter is None or adapters.is_plain_lora(weights.adapter)
        model = self._shared_base(weights) if shares else None
        if model is None or _resized_vocabulary(model, weights, tokenizer):
            model = self._own_base(weights, working_dtype(), tokenizer).requires_grad_(False)
        model.generation_config = generation_config(weights, model.generation_config, tokenizer)
        if weights.adapter:
            model = adapters.with_adapter(model, weights, trainable)
        return LoadedPolicy(model.eval(), tokenizer, weights)

    def _own_base(self, weights: Weights, dtype: torch.dtype | None, tokenizer: Any) -> Any:
        """Load a base that no other policy shares, with the vocabulary that its adapter needs."""
        base = _base(weights, dtype, self._device)
        if rows := _resized_vocabulary(base, weights, tokenizer):
            adapters.resize_vocabulary(base, rows)
        base.generation_config = generation_config(weights, base.generation_config, tokenizer)
        return base

    def _frozen_base(self, weights: Weights) -> Any:
        if on_gpu() or working_dtype() != torch.float32:
            return _base(weights, working_dtype(), self._device).requires_grad_(False)
        config = load_config(weights)
        fits = self._compact and config.model_type in FAST_FAMILIES
        dtype = torch.bfloat16 if fits and config.dtype == torch.bfloat16 else torch.float32
        base = _base(weights, dtype, self._device).requires_grad_(False)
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
    """Count the base model's parameters, without loading it."""
    return int(without_tensors(load_config(weights), weights).num_parameters())


def load_renderer(weights: Weights) -> Renderer:
    """Load a model's renderer, without its weights."""
    if weights.remote:
        raise UserError(f"{weights.remote.setting}: {NO_TOKENS}")
    try:
        defaults = GenerationConfig.from_pretrained(weights.base, revision=weights.revision)
    except OSError:  # the file is optional
        defaults = None
    tokenizer = load_tokenizer(weights)
    return Renderer(
        tokenizer, load_config(weights), generation_config(weights, defaults, tokenizer)
    )


def _base(weights: Weights, dtype: torch.dtype | None, place: torch.device) -> Any:
    """Load a model straight onto its device. Without a `dtype`, it has that of its files."""
    config = load_config(weights)
    config.dtype = None  # some configs claim less precision than their tensors have
    model, report = load_pretrained(
        AutoModelForCausalLM,
        weights,
        config=config,
        dtype=dtype or "auto",
        device_map=place,
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"the model {weights.base} lacks {len(missing)} tensors: {missing[0]}, ...")
    if uses_flash_attention() and model.config.model_type in FAST_FAMILIES:
        model.set_attn_implementation("flash_attention_2")
    return model


def _resized_vocabulary(base: Any, weights: Weights, tokenizer: Any) -> int | None:
    """Return how many rows of embeddings the adapter needs, if `base` has another number."""
    if weights.adapter is None:
        return None
    present = len(base.get_input_embeddings().weight)
    rows = adapters.trained_vocabulary(base, weights.adapter) or present
    if len(tokenizer) > rows:
        # Some published tokenizers list tokens that their model lacks, and padding is never read.
        known = {*load_tokenizer(replace(weights, adapter=None)).get_vocab(), tokenizer.pad_token}
        added = [t for t, id in tokenizer.get_vocab().items() if id >= rows and t not in known]
        settings = adapter_settings(Path(weights.adapter)) or {}
        if settings.get("trainable_token_indices") or settings.get("token_indices"):
            rows = len(tokenizer)
        elif added:
            raise UserError(
                f"the vocabulary of {weights.adapter} has {len(tokenizer)} tokens, such as "
                f"{min(added)}, but it and its base have embeddings for {rows}; "
                "save the adapter with save_embedding_layers=True"
            )
    return None if rows == present else rows
