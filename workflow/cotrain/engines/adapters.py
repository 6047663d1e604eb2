"""Load, save and merge peft's adapters, including those that hold more than LoRA's matrices.

An adapter may bring embeddings for added tokens, trained copies of whole modules, or frozen
tensors that replace its base's. peft is slow to import, and full tuning does without it.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from cotrain.config.policy import Lora
from cotrain.core.weights import Weights, adapter_settings
from cotrain.engines.pretrained import loading
from cotrain.errors import UserError

_PREFIX = "base_model.model."
_FILE = "adapter_model.safetensors"
# Whatever their values, an adapter is still two matrices and a scale for each of its layers.
_PLAIN_SETTINGS = (
    "alpha_pattern", "auto_mapping", "base_model_name_or_path", "ensure_weight_tying",
    "eva_config", "exclude_modules", "fan_in_fan_out", "inference_mode", "layers_pattern",
    "layers_to_transform", "lora_alpha", "lora_dropout", "peft_version", "r", "rank_pattern",
    "revision", "target_modules", "task_type", "use_rslora",
)  # fmt: skip
# Others, such as PiSSA, subtract from the base's weights each time that the adapter is loaded.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")


def adapter_tensors(folder: str) -> dict[str, torch.Tensor]:
    """Return a saved adapter's tensors, which stay mapped to their file."""
    from peft import load_peft_weights

    with loading(folder):
        return load_peft_weights(folder, device="cpu")


def beyond_lora(settings: Mapping[str, Any], tensor_names: Iterable[str]) -> str | None:
    """Name the setting or tensor that makes an adapter more than plain LoRA, if there is one."""
    from peft import LoraConfig

    defaults = LoraConfig().to_dict()
    for name, value in settings.items():
        plain = name in _PLAIN_SETTINGS or (name == "init_lora_weights" and value in _PLAIN_STARTS)
        if value and not plain and value != defaults.get(name):
            return f"sets {name}"
    extra = (name for name in tensor_names if ".lora_" not in name)
    return next((f"holds {name.removeprefix(_PREFIX)}" for name in extra), None)


def is_plain_lora(folder: str) -> bool:
    """Return whether loading and training this adapter is sure to leave its base as it is."""
    return beyond_lora(adapter_settings(Path(folder)) or {}, adapter_tensors(folder)) is None


def embedding_tensors(base: Any, tensor_names: Iterable[str]) -> list[str]:
    """Return those of an adapter's tensors that belong to the input or output embeddings."""
    layers = base.get_input_embeddings(), base.get_output_embeddings()
    prefixes = tuple(f"{_PREFIX}{name}." for name, m in base.named_modules() if m in layers)
    return [name for name in tensor_names if name.startswith(prefixes)]


def trained_vocabulary(base: Any, folder: str) -> int | None:
    """Return how many rows the embeddings had when the adapter was trained, if it shows that."""
    tensors = adapter_tensors(folder)
    for name in embedding_tensors(base, tensors):
        if name.endswith(".lora_embedding_A"):
            return tensors[name].shape[1]
        if name.endswith(".weight") and not name.endswith(".lora_A.weight"):
            return len(tensors[name])
    return None


@torch.no_grad()
def resize_vocabulary(base: Any, rows: int) -> None:
    """Resize the embeddings. New rows start as the mean of the old, alike in every process."""
    old = len(base.get_input_embeddings().weight)
    base.resize_token_embeddings(rows, mean_resizing=False)
    for layer in (base.get_input_embeddings(), base.get_output_embeddings()):
        layer.weight[old:] = layer.weight[:old].mean(0)


def with_adapter(base: Any, weights: Weights, trainable: bool) -> Any:
    """Load the adapter of `weights` onto `base`, with all that it trains in float32."""
    from peft import PeftModel, set_peft_model_state_dict

    assert weights.adapter
    is_lora = (adapter_settings(Path(weights.adapter)) or {}).get("peft_type") == "LORA"
    with loading(weights.adapter):
        try:
            model = PeftModel.from_pretrained(
                base, weights.adapter, is_trainable=trainable or is_lora
            )
        except RuntimeError as error:
            if "size mismatch" not in str(error):
                raise
            cause = str(error).splitlines()[1].strip()
            raise UserError(f"{weights.adapter} does not fit {weights.base}: {cause}") from None
    # peft leaves trained modules and biases in the base's bf16, which rounds small updates away.
    if rounded := [p for p in model.parameters() if p.requires_grad and p.dtype != torch.float32]:
        for parameter in rounded:
            parameter.data = parameter.data.float()
        set_peft_model_state_dict(model, adapter_tensors(weights.adapter))
    model.active_peft_config.base_model_name_or_path = weights.base
    return model if trainable else model.requires_grad_(False)


def with_new_adapter(base: Any, lora: Lora, seed: int, revision: str | None) -> Any:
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


def with_merged_adapter(base: Any, weights: Weights) -> Any:
    """Fold the adapter of `weights` into `base`. Tied embeddings stay tied only if they agree."""
    inputs, head = base.get_input_embeddings(), base.get_output_embeddings()
    model = with_adapter(base, weights, trainable=False)
    if model.active_peft_config.is_prompt_learning:
        raise UserError(f"{weights.adapter} holds a learned prompt, which cannot be merged")
    adapted = base.get_input_embeddings() is not inputs or base.get_output_embeddings() is not head
    untied = adapted and inputs.weight is head.weight
    if untied:  # or merging into one of the two layers would change the other as well
        head.weight = torch.nn.Parameter(head.weight.clone(), requires_grad=False)
        _declare_tied(base, False)
    try:
        merged = model.merge_and_unload()
    except (NotImplementedError, ValueError) as error:
        raise UserError(f"cannot merge the adapter {weights.adapter}: {error}") from error
    inputs, head = merged.get_input_embeddings(), merged.get_output_embeddings()
    if untied and inputs.weight.equal(head.weight):
        head.weight = inputs.weight
        _declare_tied(merged, True)
    return merged


def _declare_tied(model: Any, tied: bool) -> None:
    model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = tied
    model.all_tied_weights_keys = model.get_expanded_tied_weights_keys(all_submodels=True)


def keep_frozen_tensors(model: Any, source: str, folder: Path) -> None:
    """Add to the adapter in `folder` the frozen tensors that `model` got from the one in `source`.

    They come from the file, since the model's own may be rounded or sharded.
    """
    frozen = {n for n, p in model.named_parameters(remove_duplicate=False) if not p.requires_grad}
    if kept := {n: t.clone() for n, t in adapter_tensors(source).items() if n in frozen}:
        trained = {name: tensor.clone() for name, tensor in load_file(folder / _FILE).items()}
        save_file(trained | kept, folder / _FILE, metadata={"format": "pt"})
