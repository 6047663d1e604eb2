"""A frozen sequence-classification model, whose score of a prompt and completion is a reward."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from cotrain.core.flops import Meter
from cotrain.core.reward_functions import as_exchange
from cotrain.core.rewards import Sample, Score
from cotrain.core.weights import Weights
from cotrain.engines.devices import device, working_dtype
from cotrain.engines.pretrained import load_pretrained
from cotrain.engines.shapes import shape_of
from cotrain.errors import NonFiniteError, UserError, suggest


class RewardModel:
    """It reads what TRL would give it, and waits in the host's memory between steps."""

    def __init__(
        self,
        weights: Weights,
        setting: str,
        label: str | None,
        conversational: bool | None,
        meter: Meter,
    ) -> None:
        self._meter = meter
        self._setting, self._conversational = setting, conversational
        self._tokenizer = load_pretrained(AutoTokenizer, weights, truncation_side="left")
        self._model, report = load_pretrained(
            AutoModelForSequenceClassification,
            weights,
            dtype=working_dtype(),
            output_loading_info=True,
        )
        if missing := sorted(report["missing_keys"]):  # transformers has made them up at random
            raise UserError(f"{setting}: {weights.base} is no reward model; it lacks {missing[0]}")
        config, self._shape = self._model.config, shape_of(self._model)
        self._labels = {name: index for index, name in config.id2label.items()}
        if (label is not None or len(self._labels) > 1) and label not in self._labels:
            raise UserError(
                f"{setting}: set `label` to the one to reward; {suggest(label or '', self._labels)}"
            )
        self._label = label
        positions = getattr(config.get_text_config(), "max_position_embeddings", 1 << 30)
        self._context = min(self._tokenizer.model_max_length, positions)

    @torch.no_grad()
    def __call__(self, samples: Sequence[Sample], steps: int) -> list[Score]:
        """Score each sample by itself, so that no padding and no neighbour changes its reward."""
        self._model.to(device())
        scores = list(map(self._score, samples))
        self._model.cpu()
        return scores

    def _score(self, sample: Sample) -> Score:
        prompt, completion = as_exchange(sample, self._conversational)
        whole: Any = prompt + completion  # type: ignore[operator]
        has_template = isinstance(whole, list) and self._tokenizer.chat_template
        if has_template:
            whole = self._tokenizer.apply_chat_template(whole, tokenize=False)
        elif isinstance(whole, list):
            whole = "\n\n".join(message["content"] for message in whole)
        # An encoder reads its score off the [CLS] token, which only the tokenizer adds.
        framed = {"add_special_tokens": not has_template and bool(self._tokenizer.cls_token)}
        is_cut = len(self._tokenizer.encode(whole, verbose=False, **framed)) > self._context
        ids = self._tokenizer.encode(whole, truncation=True, max_length=self._context, **framed)
        self._meter.flops += self._shape.reading(len(ids))
        logits = self._model(torch.tensor([ids], device=device())).logits[0].float()
        if not logits.isfinite().all():
            raise NonFiniteError(f"{self._setting}: the model's output")
        if self._label is not None:
            logits = logits.softmax(-1) if len(logits) > 1 else logits.sigmoid()
        return Score(logits[self._labels.get(self._label, 0)].item(), {"cut": float(is_cut)})
