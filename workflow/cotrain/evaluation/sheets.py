"""One metric of one arm at one moment, by seed and problem, with its intervals."""

import math
from dataclasses import dataclass, replace

import pandas as pd

from cotrain.evaluation.intervals import (
    ALPHA,
    Interval,
    difference_interval,
    mean_interval,
    paired_interval,
    rate_interval,
    seed_margin,
    unpaired_interval,
    unseen_collapses,
)
from cotrain.evaluation.scores import is_rate


@dataclass(frozen=True)
class Sheet:
    scores: pd.DataFrame  # [seeds, problems]
    trials: float
    is_rate: bool = True
    gain: float = 0  # since round 0, which a run that collapses would lose

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Sheet":
        # A reward need not cover the same problems in each seed.
        scores = rows.pivot(index="seed", columns="problem_id", values="score").dropna(axis=1)
        # Not the sum over seeds: until they have trained, all seeds give the same greedy responses.
        return cls(scores, rows.trials.max(), is_rate(rows.metric.iloc[0]))

    @property
    def mean(self) -> float:
        return float(self.scores.to_numpy().mean()) if self.scores.size else math.nan

    def after(self, start: "Sheet | None") -> "Sheet":
        """Return it with its gain over the same arm's round 0."""
        gain = self.mean - start.mean if start else 0
        return replace(self, gain=gain if math.isfinite(gain) else 0)

    def gains_over(self, start: "Sheet") -> "Sheet":
        return replace(self, scores=(self.scores - start.scores).dropna(how="all").dropna(axis=1))

    def beside(self, other: "Sheet") -> "Sheet":
        """Keep the seeds and the problems that both have. A metric can be undefined in some."""
        ours, theirs = self.scores, other.scores
        shared = ours.loc[ours.index.isin(theirs.index), ours.columns.isin(theirs.columns)]
        return replace(self, scores=shared)

    def interval(self) -> Interval:
        return (own := self._as_seen(ALPHA)).including([own.value - self._at_risk(ALPHA)])

    def minus(self, other: "Sheet", same_responses: bool = False, alpha: float = ALPHA) -> Interval:
        trials, differences = min(self.trials, other.trials), self.scores - other.scores
        if not self.is_rate:
            seen = paired_interval(differences.to_numpy(), alpha)
        elif math.isfinite(trials) and not same_responses:
            seen = unpaired_interval(self._as_seen(alpha), other._as_seen(alpha))
        else:
            seen = difference_interval(differences.to_numpy(), trials, alpha)
        return self._with_collapses(seen, other, alpha)

    def minus_other_study(self, other: "Sheet") -> Interval:
        """Pair by problem, and by seed if both have the same. Otherwise each adds its spread."""
        shared = self.scores.columns.intersection(other.scores.columns)
        ours, theirs = (replace(own, scores=own.scores[shared]) for own in (self, other))
        if ours.scores.index.equals(theirs.scores.index):
            return ours.minus(theirs, same_responses=True)
        means = [replace(own, scores=own.scores.mean().to_frame().T) for own in (ours, theirs)]
        delta, low, high = means[0].minus(means[1], same_responses=True)
        spreads = [seed_margin(own.scores.to_numpy()) for own in (ours, theirs)]
        below, above = (math.hypot(side, *spreads) for side in (delta - low, high - delta))
        return ours._with_collapses(Interval(delta, delta - below, delta + above), theirs, ALPHA)

    def minus_unpaired(self, other: "Sheet") -> Interval:
        seen = unpaired_interval(self._as_seen(ALPHA), other._as_seen(ALPHA))
        return self._with_collapses(seen, other, ALPHA)

    def _with_collapses(self, seen: Interval, other: "Sheet", alpha: float) -> Interval:
        return seen.including(
            [seen.value - self._at_risk(alpha), seen.value + other._at_risk(alpha)]
        )

    def _as_seen(self, alpha: float) -> Interval:
        if self.is_rate:
            return rate_interval(self.scores.to_numpy(), self.trials, alpha)
        return mean_interval(self.scores.to_numpy(), alpha)

    def _at_risk(self, alpha: float) -> float:
        """Return what the mean would lose to the collapses that its seeds may have missed."""
        return unseen_collapses(len(self.scores), alpha) * self.gain
