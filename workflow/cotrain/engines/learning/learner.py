"""One policy's optimiser. It knows batches of credited turns, and no role or method."""

import math
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import torch

from cotrain.config.policy import Optimizer
from cotrain.config.training import Compute, Loss, Train
from cotrain.core.batches import Gradient
from cotrain.core.credit import Advantages, minibatches
from cotrain.core.flops import Meter
from cotrain.core.schedule import learning_rate
from cotrain.core.turns import Completion, Turn
from cotrain.engines.devices import device, on_gpu
from cotrain.engines.learning.backends import backend_of
from cotrain.engines.learning.batching import micro_batches
from cotrain.engines.learning.objective import (
    importance_weights,
    is_clipped,
    kl_estimate,
    ratios,
    token_losses,
    token_shares,
    with_entropy_bonus,
)
from cotrain.engines.learning.recompute import recompute_activations
from cotrain.engines.learning.scorers import PlainScorer, end_states, scorer_of, with_last_read
from cotrain.engines.models import LoadedPolicy
from cotrain.engines.shapes import shape_of
from cotrain.errors import NonFiniteError
from cotrain.process_group import ALONE, ProcessGroup

Statistics = dict[str, float]
Name = TypeVar("Name")  # of a batch

# With these settings, the learner follows a batch as the plain gradient that it is.
PLAIN = Train(loss=Loss(kl=0, average="sum"), temperature=1)
CLIPPED = "clipped"  # the share of tokens
MEASURED_TURNS = 8  # of a role that is not learning, for its logs
# For a rank that has run out of turns while the others still need it in their passes.
FILLER = Completion("", "stop", prompt_ids=[0], token_ids=[0], logprobs=[0.0])


@dataclass
class _MicroBatch:
    """Its tensors have one value for each sampled token."""

    train: Train
    completions: list[Completion]
    advantages: torch.Tensor
    shares: torch.Tensor  # of the loss
    sampled: torch.Tensor  # the sampler's log-probabilities
    stored: torch.Tensor  # whether no sampler drew it, so that only imitating it makes sense
    reference: torch.Tensor | None = None
    old: torch.Tensor | None = None  # the learner's own, before this step's first update


class Learner:
    """Every rank has one, calls it alike with the same turns, and computes its share of them."""

    def __init__(
        self,
        policy: LoadedPolicy,
        reference: LoadedPolicy | None,
        optimizer: Optimizer,
        train: Train,
        compute: Compute,
        world: ProcessGroup = ALONE,
    ) -> None:
        self.policy = policy
        self.reference = reference
        self.version = 0  # how many steps this policy has learned from
        self.updates = 0  # and how many updates its optimiser has made in them
        self.meter = Meter()
        self._shape = shape_of(policy.model)
        self._reference_shape = shape_of(reference.model) if reference else None
        self._settings = optimizer
        self._train = train
        self._world = world
        if compute.recomputes(policy.model.num_parameters()):
            recompute_activations(policy.model)
        scorer = scorer_of(policy.model)
        self._shares_prompts = scorer.shares_prompts
        vocabulary = policy.model.config.get_text_config().vocab_size
        logits = vocabulary if isinstance(scorer, PlainScorer) else 0
        self._tokens_per_pass = compute.tokens_per_pass(on_gpu(), logits)
        world.wait()  # for the slowest to have loaded
        self._backend = backend_of(scorer, policy.trainable(), optimizer, compute)
        self._reference = self._backend.beside(scorer_of(reference.model)) if reference else None
        self.state = self._backend.state

    def learn(
        self,
        batches: Mapping[Name, Advantages],
        restate: Callable[[Name, int], Gradient] | None = None,
    ) -> dict[Name, Statistics]:
        """Update on the sum of the batches' losses, minibatch by minibatch.

        Each batch is averaged on its own. A `Gradient` holds only at the weights that it was worked
        out for, so with several minibatches `restate` gives each one's when its turn has come.
        """
        count = self._train.minibatches
        stated = [name for name in batches if count > 1 and isinstance(batches[name], Gradient)]
        parts = {name: minibatches(batches[name], count) for name in batches if name not in stated}
        planned = [
            {name: self._prepare(parts[name][n], is_read_first=n > 0) for name in parts}
            for n in range(count)
        ]
        for part in (part for prepared in planned[1:] for own in prepared.values() for part in own):
            with torch.no_grad():
                part.old = self._backend.scorer(part.completions, part.train.temperature)
        rate = learning_rate(self._settings, self.version + 1)
        passes: list[list[dict[Name, Statistics]]] = []
        for _ in range(self._train.updates_per_step):
            passes.append([])
            for number, prepared in enumerate(planned):
                if restate:
                    prepared = prepared | {n: self._prepare(restate(n, number)) for n in stated}
                if any(prepared.values()):  # Adam's momentum would move weights without a gradient
                    statistics = self._accumulate(prepared)
                    shared = {"grad_norm": self._backend.step(rate), "learning_rate": rate}
                    passes[-1].append({name: own | shared for name, own in statistics.items()})
                    self.updates += 1
        self.version += bool(passes[0])
        return {name: self._summary([[u[name] for u in own] for own in passes]) for name in batches}

    def _summary(self, passes: Sequence[Sequence[Statistics]]) -> Statistics:
        """Average the first pass's updates. Only with several updates can clipping act at all."""
        updates = [statistics for own in passes for statistics in own]
        found = {
            name: fmean(
                own[name] for own in (updates if name == CLIPPED else passes[0]) if name in own
            )
            for name in dict.fromkeys(name for own in passes[0] for name in own)
        }
        if len(passes) * self._train.minibatches == 1:
            return {name: value for name, value in found.items() if name != CLIPPED}
        return found | {"updates": len(updates)}

    def measure(self, batch: Advantages) -> Statistics:
        """Estimate the statistics of turns that are not learned from, on a few of them."""
        turns = self._trained(batch)
        few = turns[:: max(1, math.ceil(len(turns) / MEASURED_TURNS))]
        with torch.no_grad():
            parts = self._divide(dict.fromkeys(few, 0.0), batch)
            statistics = self._accumulate({"": parts})[""]
        return {name: value for name, value in statistics.items() if name not in ("loss", CLIPPED)}

    def entropies(self, completions: Sequence[Completion]) -> list[list[float]]:
        """Return the entropy over the whole vocabulary, at each sampled token."""
        scorer, temperature = self._backend.scorer, self._train.temperature
        return self._read(completions, lambda chunk: scorer(chunk, temperature, read="entropies"))

    def log_ratios(self, completions: Sequence[Completion]) -> list[list[float]]:
        """Return each token's log-probability, less the reference's if there is one."""

        def read(chunk: Sequence[Completion]) -> torch.Tensor:
            own = self._backend.scorer(chunk, PLAIN.temperature)
            return own - self._reference(chunk, PLAIN.temperature) if self._reference else own

        self.meter.flops += self._shape.forward(completions) + self._reference_cost(completions)
        return self._read(completions, read)

    def states(self, completions: Sequence[Completion]) -> torch.Tensor:
        """Return what `end_states` gives, in the host's memory of every rank."""
        own: dict[int, torch.Tensor] = {}
        self.meter.flops += self._shape.forward(map(with_last_read, completions))
        for group in self._own_groups(list(map(with_last_read, completions))):
            chunk = [completions[index] for index in group] or [FILLER]
            rows = end_states(self._backend.scorer, chunk).cpu()
            own |= {index: row.clone() for index, row in zip(group, rows, strict=False)}
        found = ChainMap(*self._world.gather(own))
        return torch.stack([found[index] for index in range(len(completions))])

    def backward(self, batch: Advantages) -> Statistics:
        """Add one batch's gradient to the parameters, without stepping."""
        return self._accumulate({"": self._prepare(batch)})[""]

    def save(self, folder: Path | None, with_weights: bool) -> None:
        self.state.save(folder, self.updates, with_weights)

    def restore(
        self, folder: Path, version: int, with_weights: bool, updates: int | None = None
    ) -> None:
        """Take back what `save` wrote. Checkpoints of format 1 have no count of `updates`."""
        self.version = version
        self.updates = version * self._train.updates_per_step if updates is None else updates
        self.state.restore(folder, self.updates, with_weights)

    @torch.no_grad()
    def _read(
        self, completions: Sequence[Completion], read: Callable[[list[Completion]], torch.Tensor]
    ) -> list[list[float]]:
        """Gather from all ranks what `read` gives: one value for each token of a micro-batch."""
        own: dict[int, list[float]] = {}
        for group in self._own_groups(completions):
            chunk = [completions[index] for index in group] or [FILLER]
            rows = read(chunk).split([len(completion.token_ids) for completion in chunk])
            own |= {index: row.tolist() for index, row in zip(group, rows, strict=False)}
        found = ChainMap(*self._world.gather(own))
        return [found[index] for index in range(len(completions))]

    def _settings_for(self, batch: Advantages) -> Train:
        return PLAIN if isinstance(batch, Gradient) else self._train

    def _trained(self, batch: Advantages) -> list[Turn]:
        masks = self._settings_for(batch).loss.mask_truncated
        return [t for t in batch if t.completion.token_ids and not (masks and t.truncated)]

    def _reference_cost(self, completions: Sequence[Completion]) -> int:
        return self._reference_shape.forward(completions) if self._reference_shape else 0

    def _prepare(self, batch: Advantages, is_read_first: bool = False) -> list[_MicroBatch]:
        """Divide a batch into passes, and count the arithmetic of all that a step does with it."""
        turns, loss = self._trained(batch), self._settings_for(batch).loss
        lengths: Counter[Turn] = Counter()
        for turn in turns:
            lengths[turn.sample] += len(turn.completion.token_ids)
        limit = max((turn.request.max_new_tokens for turn in turns), default=1)
        weights = token_shares(list(lengths.values()), loss, limit)
        by_sample = dict(zip(lengths, weights, strict=True))
        shares = {turn: by_sample[turn.sample] for turn in turns}
        # Without other terms, a turn without advantage has no gradient, yet counts in the mean.
        if (self._reference is None or loss.kl == 0) and not loss.entropy:
            shares = {turn: share for turn, share in shares.items() if any(batch[turn])}
        completions = [turn.completion for turn in shares]
        self.meter.flops += self._train.updates_per_step * self._shape.update(completions)
        self.meter.flops += is_read_first * self._shape.forward(completions)
        if not all(completion.stored for completion in completions):
            self.meter.flops += self._reference_cost(completions)
        return self._divide(shares, batch)

    def _own_groups(self, completions: Sequence[Completion]) -> list[list[int]]:
        """Return this rank's micro-batches. Every rank gets equally many."""
        world = self._world
        groups = micro_batches(completions, self._tokens_per_pass, world.size, self._shares_prompts)
        return groups[world.rank :: world.size]

    def _divide(self, shares: Mapping[Turn, float], batch: Advantages) -> list[_MicroBatch]:
        turns = list(shares)
        any_sampled = not all(turn.completion.stored for turn in turns)  # only those have a KL term
        parts = []
        for group in self._own_groups([turn.completion for turn in turns]):
            chunk = [turns[index] for index in group]
            part = _MicroBatch(
                self._settings_for(batch),
                [turn.completion for turn in chunk] or [FILLER],
                advantages=_joined([batch[turn] for turn in chunk]),
                shares=_joined([[shares[turn]] * len(batch[turn]) for turn in chunk]),
                sampled=_joined(
                    [turn.completion.logprobs or [0] * len(batch[turn]) for turn in chunk]
                ),
                stored=_joined([[t.completion.stored] * len(batch[t]) for t in chunk]).bool(),
            )
            if self._reference is not None and any_sampled:
                with torch.no_grad():
                    part.reference = self._reference(part.completions, self._train.temperature)
            parts.append(part)
        return parts

    def _accumulate(self, prepared: Mapping[Name, Sequence[_MicroBatch]]) -> dict[Name, Statistics]:
        passes = [(name, part) for name, parts in prepared.items() for part in parts]
        sums: dict[Name, Counter[str]] = {name: Counter() for name in prepared}
        for number, (name, part) in enumerate(passes, 1):
            with self._backend.one_pass(last=number == len(passes)):
                sums[name].update(self._one_pass(part))
        ranks = self._world.gather(sums)
        return {name: _statistics([rank[name] for rank in ranks]) for name in prepared}

    def _one_pass(self, part: _MicroBatch) -> dict[str, float]:
        """Run one pass, and return sums over the part's tokens."""
        settings = part.train.loss
        logprobs = self._backend.scorer(part.completions, part.train.temperature)
        if part.old is None:
            part.old = logprobs.detach()
        # The entropy bonus, the correction and the KL estimate all need samples of the policy.
        advantages = with_entropy_bonus(part.advantages, part.old, settings)
        advantages = advantages * importance_weights(part.old, part.sampled, settings)
        advantages = part.advantages.where(part.stored, advantages)
        reference, fresh = part.reference, ~part.stored
        if reference is not None:
            reference = reference.where(fresh, logprobs.detach())
        ratio = ratios(logprobs, part.old, [len(c.token_ids) for c in part.completions], settings)
        losses = token_losses(logprobs, part.old, reference, advantages, settings, ratio)
        loss = (losses * part.shares).sum()
        if loss.requires_grad:
            self._backend.backward(loss)
        if part.completions == [FILLER]:
            return {}
        gap = (part.old - part.sampled)[fresh].abs().sum()
        sums = {"loss": loss, "sampler_gap": gap, "tokens": fresh.sum()}
        sums[CLIPPED] = is_clipped(ratio, advantages, settings)[fresh].sum()
        if reference is not None:
            sums["kl"] = kl_estimate(part.old, reference)[fresh].sum()
        return {name: value.item() for name, value in sums.items()}


def _joined(rows: Sequence[Sequence[float]]) -> torch.Tensor:
    """Join rows into one tensor. No rows at all give the filler's single zero."""
    values = [value for row in rows for value in row] or [0.0]
    return torch.tensor(values, dtype=torch.float32, device=device())


def _statistics(ranks: Sequence[Mapping[str, float]]) -> Statistics:
    totals: dict[str, float] = {}
    for name, value in (item for sums in ranks for item in sums.items()):
        totals[name] = totals.get(name, 0) + value
    if not math.isfinite(totals.get("loss", 0)):
        raise NonFiniteError("the loss")
    tokens = totals.pop("tokens", 0)
    loss = {"loss": totals.pop("loss")} if totals else {}
    return loss | {name: value / tokens for name, value in totals.items() if tokens}
