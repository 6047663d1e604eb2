"""One policy's optimiser. It knows batches of credited turns, and no role or method."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from cotrain.config.policy import Optimizer
from cotrain.config.training import Train
from cotrain.core.credit import Advantages
from cotrain.core.schedule import learning_rate
from cotrain.core.turns import Completion, Turn
from cotrain.engines.models import LoadedPolicy, mixed_precision
from cotrain.engines.objective import kl_estimate, token_losses, token_weights
from cotrain.engines.padding import model_inputs, pad_left
from cotrain.errors import NonFiniteError

Statistics = dict[str, float]


def token_logprobs(
    policy: LoadedPolicy, completions: Sequence[Completion], temperature: float
) -> torch.Tensor:
    """[turns, longest completion], aligned right, and zero left of each completion."""
    device = policy.model.device
    targets, mask = pad_left([c.token_ids for c in completions], torch.long, device)
    inputs = model_inputs([[*c.prompt_ids, *c.token_ids[:-1]] for c in completions], device)
    width = targets.shape[1]
    with mixed_precision():
        logits = policy.model(**inputs, use_cache=False, logits_to_keep=width).logits[:, -width:]
    logprobs = (logits.float() / temperature).log_softmax(-1).gather(-1, targets[..., None])
    return logprobs[..., 0].masked_fill(~mask, 0)


@dataclass
class _MicroBatch:
    completions: list[Completion]
    advantages: torch.Tensor
    weights: torch.Tensor
    sampled: torch.Tensor  # the sampler's log-probabilities
    reference: torch.Tensor | None
    old: torch.Tensor | None = None  # the learner's own, before this step's first update


class Learner:
    def __init__(
        self,
        policy: LoadedPolicy,
        reference: LoadedPolicy | None,
        optimizer: Optimizer,
        train: Train,
        micro_batch: int,
    ) -> None:
        self.policy = policy
        self.reference = reference
        self.version = 0  # how many steps this policy has learned from
        self._settings = optimizer
        self._train = train
        self._micro_batch = micro_batch
        self._parameters = policy.trainable()
        self._optimizer = torch.optim.AdamW(
            self._parameters.values(), weight_decay=optimizer.weight_decay
        )

    def learn(self, batches: Mapping[str, Advantages]) -> dict[str, Statistics]:
        """Step on the sum of the batches' losses. Each batch is averaged on its own."""
        prepared = {name: self._prepare(batch) for name, batch in batches.items()}
        if not any(prepared.values()):  # Adam's momentum would move weights without a gradient
            return {name: {} for name in batches}
        rate = learning_rate(self._settings, self.version + 1)
        self._optimizer.param_groups[0]["lr"] = rate
        updates = []
        for _ in range(self._train.updates_per_step):
            statistics = {name: self._accumulate(parts) for name, parts in prepared.items()}
            shared = {"grad_norm": self._step(), "learning_rate": rate}
            updates.append({name: values | shared for name, values in statistics.items()})
        self.version += 1
        return updates[0]

    def measure(self, batch: Advantages) -> Statistics:
        """The statistics of turns that are not learned from."""
        with torch.no_grad():
            return self._accumulate(self._prepare(batch))

    def backward(self, batch: Advantages) -> Statistics:
        """Add one batch's gradient to the parameters, without stepping."""
        return self._accumulate(self._prepare(batch))

    def save(self, folder: Path, with_weights: bool) -> None:
        folder.mkdir(parents=True)
        state = {"version": self.version, "optimizer": self._optimizer.state_dict()}
        torch.save(state, folder / "optimizer.pt")
        if with_weights:
            self.policy.check_weights()
            weights = {name: p.detach().contiguous() for name, p in self._parameters.items()}
            save_file(weights, folder / "weights.safetensors")

    def restore(self, folder: Path, with_weights: bool) -> None:
        state = torch.load(folder / "optimizer.pt", map_location="cpu", weights_only=True)
        self.version = state["version"]
        self._optimizer.load_state_dict(state["optimizer"])
        if with_weights:
            weights = load_file(folder / "weights.safetensors")
            for name, parameter in self._parameters.items():
                parameter.data.copy_(weights[name])

    def _prepare(self, batch: Advantages) -> list[_MicroBatch]:
        turns = sorted(filter(self._is_trained, batch), key=lambda t: len(t.completion.token_ids))
        tokens = sum(len(turn.completion.token_ids) for turn in turns)
        device = self.policy.model.device
        parts = []
        for start in range(0, len(turns), self._micro_batch):
            chunk = turns[start : start + self._micro_batch]
            completions = [turn.completion for turn in chunk]
            advantages, mask = pad_left([batch[turn] for turn in chunk], torch.float32, device)
            sampled, _ = pad_left([c.logprobs for c in completions], torch.float32, device)
            weights = token_weights(mask, len(turns), tokens, self._train.loss)
            reference = None
            if self.reference is not None:
                with torch.no_grad():
                    reference = token_logprobs(self.reference, completions, self._train.temperature)
            parts.append(_MicroBatch(completions, advantages, weights, sampled, reference))
        return parts

    def _is_trained(self, turn: Turn) -> bool:
        masked = turn.truncated and self._train.loss.mask_truncated
        return bool(turn.completion.token_ids) and not masked

    def _accumulate(self, parts: list[_MicroBatch]) -> Statistics:
        totals: dict[str, float] = defaultdict(float)
        tokens = sum(len(c.token_ids) for part in parts for c in part.completions)
        for part in parts:
            logprobs = token_logprobs(self.policy, part.completions, self._train.temperature)
            if part.old is None:
                part.old = logprobs.detach()
            losses = token_losses(
                logprobs, part.old, part.reference, part.advantages, self._train.loss
            )
            loss = (losses * part.weights).sum()
            if not loss.isfinite():
                raise NonFiniteError("the loss")
            if loss.requires_grad:
                loss.backward()
            totals["loss"] += loss.item()
            totals["sampler_gap"] += (part.old - part.sampled).abs().sum().item() / tokens
            if part.reference is not None:
                totals["kl"] += kl_estimate(part.old, part.reference).sum().item() / tokens
        return dict(totals)

    def _step(self) -> float:
        parameters = self._parameters.values()
        norm = torch.nn.utils.clip_grad_norm_(parameters, self._settings.max_grad_norm).item()
        if not math.isfinite(norm):
            raise NonFiniteError("the gradient")
        self._optimizer.step()
        self._optimizer.zero_grad()
        return norm
