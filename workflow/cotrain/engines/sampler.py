"""Sampling with transformers.

The loop is ours because `generate` applies a checkpoint's own top-k and penalties, and draws a
whole batch from one random stream. Here a completion depends on its request alone.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import torch
from transformers.modeling_outputs import CausalLMOutputWithPast

from cotrain.core.turns import Completion, Finish, Request, Sampler
from cotrain.core.weights import Weights
from cotrain.engines.models import LoadedPolicy, ModelLoader, mixed_precision
from cotrain.engines.padding import model_inputs
from cotrain.engines.renamed import current_name
from cotrain.errors import NonFiniteError

_CACHE = current_name(CausalLMOutputWithPast, "cache", "past_key_values")


@dataclass
class _Sequence:
    request: Request
    prompt_ids: tuple[int, ...]
    limit: int
    chance: random.Random
    token_ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    entropies: list[float] = field(default_factory=list)
    finish: Finish | None = None


class TransformersSampler:
    def __init__(self, policy: LoadedPolicy, batch_size: int) -> None:
        self._policy = policy
        self._batch_size = batch_size
        self._stop_ids = policy.stop_ids
        self._token_text = cache(lambda token: self._decode([token]))

    def sample(self, requests: Sequence[Request]) -> list[Completion]:
        encode = cache(lambda prompt: tuple(self._policy.encode(prompt)))
        context_length = self._policy.context_length
        sequences = []
        for request in requests:
            ids = encode(request.prompt)
            limit = min(request.max_new_tokens, context_length - len(ids))
            sequences.append(_Sequence(request, ids, limit, random.Random(request.seed)))
        # Sorted, so that a batch needs little padding and equal prompts stay together.
        queue = sorted(
            (sequence for sequence in sequences if sequence.limit > 0),
            key=lambda sequence: (len(sequence.prompt_ids), sequence.prompt_ids),
        )
        for start in range(0, len(queue), self._batch_size):
            with torch.no_grad(), mixed_precision():
                self._run(queue[start : start + self._batch_size])
        return [self._completion(sequence) for sequence in sequences]

    def _run(self, batch: list[_Sequence]) -> None:
        model = self._policy.model
        prompts = {ids: row for row, ids in enumerate(dict.fromkeys(s.prompt_ids for s in batch))}
        inputs = model_inputs(list(prompts), model.device)
        output = model(**inputs, use_cache=True, logits_to_keep=1)
        # Each distinct prompt was computed once; now every sequence gets its copy.
        rows = torch.tensor([prompts[s.prompt_ids] for s in batch], device=model.device)
        past, logits = output[_CACHE], output.logits[rows, -1]
        past.reorder_cache(rows)
        mask = inputs["attention_mask"][rows]
        while True:
            tokens = self._extend(batch, logits)
            alive = [row for row, sequence in enumerate(batch) if sequence.finish is None]
            if not alive:
                return
            if len(alive) < len(batch):
                rows = torch.tensor(alive, device=model.device)
                past.reorder_cache(rows)
                batch, tokens, mask = [batch[row] for row in alive], tokens[rows], mask[rows]
            positions = mask.sum(-1, keepdim=True)
            mask = torch.cat([mask, torch.ones_like(tokens)], dim=-1)
            logits = model(
                input_ids=tokens,
                attention_mask=mask,
                position_ids=positions,
                use_cache=True,
                **{_CACHE: past},
            ).logits[:, -1]

    def _extend(self, batch: list[_Sequence], logits: torch.Tensor) -> torch.Tensor:
        """Add one token to each sequence. `logits` is [batch, vocabulary]; returns [batch, 1]."""
        temperatures = torch.tensor([[s.request.temperature] for s in batch], device=logits.device)
        greedy = temperatures == 0
        logprobs = (logits.float() / temperatures.masked_fill(greedy, 1)).log_softmax(-1)
        probabilities = logprobs.exp()
        cumulative = probabilities.cumsum(-1, dtype=torch.float64)
        total = cumulative[:, -1:]
        if not total.isfinite().all():
            raise NonFiniteError("the model's output")
        draws = total.new_tensor([[sequence.chance.random()] for sequence in batch]) * total
        sampled = torch.searchsorted(cumulative, draws, right=True)
        tokens = torch.where(greedy, logits.argmax(-1, keepdim=True), sampled)
        chosen = logprobs.gather(-1, tokens)[:, 0].tolist()
        entropies = (-probabilities * logprobs).nansum(-1).tolist()
        for row, (sequence, token) in enumerate(zip(batch, tokens[:, 0].tolist(), strict=True)):
            sequence.token_ids.append(token)
            sequence.logprobs.append(chosen[row])
            sequence.entropies.append(entropies[row])
            sequence.finish = self._finish(sequence)
        return tokens

    def _finish(self, sequence: _Sequence) -> Finish | None:
        tokens, stop = sequence.token_ids, sequence.request.stop
        if tokens[-1] in self._stop_ids:
            return "stop"
        # Decoding is slow, and only a token with the tag's last character can complete it.
        if stop[-1] in self._token_text(tokens[-1]) and stop in self._decode(tokens[-len(stop) :]):
            return "stop"
        return "length" if len(tokens) >= sequence.limit else None

    def _completion(self, sequence: _Sequence) -> Completion:
        spoken = [token for token in sequence.token_ids if token not in self._stop_ids]
        return Completion(
            text=sequence.request.prompt.opening + self._decode(spoken),
            finish=sequence.finish or "overflow",
            prompt_ids=sequence.prompt_ids,
            token_ids=sequence.token_ids,
            logprobs=sequence.logprobs,
            entropies=sequence.entropies,
        )

    def _decode(self, tokens: Sequence[int]) -> str:
        return self._policy.tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )


def frozen_samplers(weights: Mapping[str, Weights], batch_size: int) -> dict[str, Sampler]:
    """A sampler under each name. Equal weights are loaded once."""
    load = cache(ModelLoader().frozen)
    return {name: TransformersSampler(load(w), batch_size) for name, w in weights.items()}
