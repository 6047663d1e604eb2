"""How large a study's models are, from their configs alone."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from cotrain.config.policy import Lora
from cotrain.core.weights import Weights, adapter_settings
from cotrain.doctor.access import hub_folder
from cotrain.doctor.findings import first_line
from cotrain.engines.pretrained import load_pretrained, without_tensors
from cotrain.errors import UserError
from cotrain.pipeline.keys import Ref, WeightsRef
from cotrain.pipeline.plan import Plan
from cotrain.pipeline.specs import PretrainSpec, RoundSpec, SftSpec

_EMBEDDINGS = {"embed_tokens", "lm_head"}


@dataclass(frozen=True)
class ModelSize:
    parameters: int
    layers: int
    width: int
    feed_forward: int
    key_width: int  # of one token's keys in one layer
    vocabulary: int
    context: int
    linears: tuple[tuple[str, int], ...] = ()  # each one's name, and inputs plus outputs
    packed: bool = True  # whether its family takes the fast paths

    @classmethod
    def of(cls, config: Any, origin: Weights | None = None) -> "ModelSize":
        """Measure a model from its config. `origin` matters only if it has code of its own."""
        import torch
        from transformers.pytorch_utils import Conv1D

        from cotrain.engines.architectures import misfit

        model = without_tensors(config, origin or Weights(config.name_or_path))
        text = config.get_text_config()
        width, heads = text.hidden_size, getattr(text, "num_attention_heads", 1)
        head_width = getattr(text, "head_dim", None) or width // heads
        return cls(
            parameters=sum(weight.numel() for weight in model.parameters()),
            layers=text.num_hidden_layers,
            width=width,
            feed_forward=getattr(text, "intermediate_size", None) or 4 * width,
            key_width=(getattr(text, "num_key_value_heads", None) or heads) * head_width,
            vocabulary=text.vocab_size,
            context=getattr(text, "max_position_embeddings", 1 << 30),
            linears=tuple(
                (name, sum(module.weight.shape))
                for name, module in model.named_modules()
                if isinstance(module, torch.nn.Linear | Conv1D)
                and module is not model.get_output_embeddings()
            ),
            packed=misfit(model) is None,
        )

    def adapter_parameters(self, lora: Lora) -> int:
        endings = "" if lora.targets == "all-linear" else tuple(f".{t}" for t in lora.targets)
        return lora.rank * sum(
            sides for name, sides in self.linears if f".{name}".endswith(endings)
        )


class Sizes:
    """Follows weights that jobs have yet to write back to the model that they started as."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._read = cache(self._read_origin)

    def model(self, weights: WeightsRef) -> ModelSize:
        if earlier := self._tuned_from(weights.base):
            return self.model(earlier[0])
        return self._read(weights.base, weights.revision)

    def trained(self, start: WeightsRef, lora: Lora | None) -> int:
        """Return how many parameters learn."""
        if lora is None:
            return self.model(start).parameters
        if start.adapter is None:
            return self.model(start).adapter_parameters(lora)
        # Training goes on with the adapter that is there, whatever `lora.targets` says.
        if earlier := self._tuned_from(start.adapter):
            return self.trained(*earlier)
        settings, model = self._adapter_settings(start), self.model(start)
        targets = settings.get("target_modules")
        own = lora.model_copy(update={"targets": targets}) if isinstance(targets, list) else lora
        saved = _EMBEDDINGS.intersection(settings.get("modules_to_save") or ())
        return model.adapter_parameters(own) + len(saved) * model.vocabulary * model.width

    def packed(self, start: WeightsRef, lora: Lora | None) -> bool:
        """Return whether the policy learns on the fast path, which never holds all logits."""
        if lora is None:
            return self.model(start).packed
        settings = (
            self._adapter_settings(start) if start.adapter else {"target_modules": lora.targets}
        )
        extras = ("modules_to_save", "trainable_token_indices", "use_dora", "lora_bias")
        on_head = "lm_head" in (settings.get("target_modules") or ())
        return self.model(start).packed and not on_head and not any(map(settings.get, extras))

    def shares_base(self, start: WeightsRef) -> bool:
        """Return whether policies can share the base of these weights, as plain LoRA lets them."""
        from cotrain.engines.adapters import is_plain_lora

        origin = self._first_adapter(start) if start.adapter else None
        return not isinstance(origin, Path) or is_plain_lora(str(origin))

    def _adapter_settings(self, weights: WeightsRef) -> dict[str, Any]:
        origin = self._first_adapter(weights)
        if isinstance(origin, Lora):
            return {"target_modules": origin.targets}
        return adapter_settings(origin) or {}

    def _first_adapter(self, weights: WeightsRef) -> Path | Lora:
        """Return the user's folder that the adapter started from, or the settings that made it."""
        assert weights.adapter
        if earlier := self._tuned_from(weights.adapter):
            start, lora = earlier
            assert lora
            return self._first_adapter(start) if start.adapter else lora
        return self._plan.files[weights.adapter.name]

    def _tuned_from(self, ref: Ref) -> tuple[WeightsRef, Lora | None] | None:
        spec = self._plan.jobs[ref.name].spec() if ref.kind == "job" else None
        if isinstance(spec, SftSpec):
            assert spec.settings.lora != "policy"
            return spec.start, spec.settings.lora
        if isinstance(spec, RoundSpec):
            policy = spec.policies[ref.path.removeprefix("policies/")]
            return policy.start, policy.lora
        return None

    def _read_origin(self, ref: Ref, revision: str | None) -> ModelSize:
        from transformers import AutoConfig

        if ref.kind == "job":
            spec = self._plan.jobs[ref.name].spec()
            assert isinstance(spec, PretrainSpec)
            return lab_size(spec)
        name = ref.name if ref.kind == "hub" else str(self._plan.files[ref.name])
        try:
            commit = (
                hub_folder(self._plan.store, name, revision).name if ref.kind == "hub" else None
            )
            origin = Weights(name, None, commit, self._plan.compute.trust_remote_code)
            return ModelSize.of(load_pretrained(AutoConfig, origin), origin)
        except (UserError, OSError, ValueError) as error:
            raise UserError(f"cannot build {name} from its config: {first_line(error)}") from error


def lab_size(spec: PretrainSpec) -> ModelSize:
    from cotrain.engines.lab_model import lab_config

    return ModelSize.of(lab_config(spec.task.lab().vocabulary(spec.settings), spec.settings))
