"""Losses that a method states outright, beside the policy gradient of its advantages."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from cotrain.core.credit import Advantages, group_by
from cotrain.core.turns import Turn

Scalar = Mapping[Turn, float]  # a model's score: these turns' log-ratios, each with its factor


class Gradient(Advantages):
    """Minus a loss's exact slope in each token's log-probability. No clip or KL term applies."""


@dataclass(frozen=True)
class Label:
    """Teaches a scalar head by the logistic loss: the scalar is the log-odds of `p`."""

    scalar: Scalar
    p: float


@dataclass(frozen=True)
class Preference:
    """Says that `chosen` beats `rejected` with probability `p`, as in DPO and Bradley-Terry."""

    chosen: Scalar
    rejected: Scalar
    p: float = 1

    @property
    def scalar(self) -> Scalar:
        return {
            t: self.chosen.get(t, 0) - self.rejected.get(t, 0)
            for t in (*self.chosen, *self.rejected)
        }


@dataclass(frozen=True)
class HardestPreference:
    """Says that `chosen` beats that one of `rivals` which the model scores highest."""

    chosen: Scalar
    rivals: Sequence[Scalar]
    p: float = 1

    @property
    def scalar(self) -> Scalar:
        unpulled = {turn: 0.0 for rival in self.rivals for turn in rival}
        return {**unpulled, **Preference(self.chosen, max(self.rivals, key=value)).scalar}


@dataclass(frozen=True)
class Target:
    """Teaches a forced turn by its negative log-likelihood, times `weight`."""

    turn: Turn
    weight: float = 1


Term = Label | Preference | HardestPreference | Target


def value(scalar: Scalar) -> float:
    return math.fsum(factor * math.fsum(turn.log_ratios) for turn, factor in scalar.items())


def sigmoid(x: float) -> float:
    return math.exp(-_softplus(-x))


def gradient_of(terms: Sequence[Term]) -> Gradient:
    """Return the gradient of the sum, over the kinds of term, of that kind's mean loss.

    A term with a turn that overflowed its context is left out.
    """
    pulls: dict[Turn, float] = defaultdict(float)
    for batch in group_by(filter(_fits, terms), type):
        for term in batch:
            for turn, pull in _pulls(term).items():
                pulls[turn] += pull / len(batch)
        if logits := [(value(t.scalar), t.p) for t in batch if not isinstance(t, Target)]:
            next(iter(_pulls(batch[0]))).notes |= {
                "logistic_loss": fmean(
                    p * _softplus(-m) + (1 - p) * _softplus(m) for m, p in logits
                ),
                "positive_margins": fmean((2 * p - 1) * m > 0 for m, p in logits),
            }
    # Their number undoes the learner's mean over a role's samples.
    samples = Counter(sample.role for sample in {turn.sample for turn in pulls})
    return Gradient(
        {t: [samples[t.role] * x] * len(t.completion.token_ids) for t, x in pulls.items()}
    )


def turns_of(term: Term) -> list[Turn]:
    return [term.turn] if isinstance(term, Target) else list(term.scalar)


def _pulls(term: Term) -> dict[Turn, float]:
    """Return minus the term's slope in each of its turns' log-probabilities."""
    if isinstance(term, Target):
        return {term.turn: term.weight}
    logit = value(term.scalar)
    slope = term.p * sigmoid(-logit) - (1 - term.p) * sigmoid(logit)
    return {turn: factor * slope for turn, factor in term.scalar.items()}


def _fits(term: Term) -> bool:
    return all(turn.completion.token_ids for turn in turns_of(term))


def _softplus(x: float) -> float:
    return max(x, 0) + math.log1p(math.exp(-abs(x)))
