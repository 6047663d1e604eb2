"""Intervals for the mean of a [seeds, problems] table of scores, at a level of 1 - `alpha`.

Seeds and problems are both random, and crossed: every seed meets the same problems. The variance
comes from the two-way analysis of variance, with Satterthwaite's degrees of freedom. With one seed,
only the problems' part can be seen. A single problem rules out no value.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

Scores = NDArray[np.float64]

ALPHA = 0.05
FEW_PROBLEMS = 30  # that differ; with fewer, Student's distribution overstates the evidence
MOST_COLLAPSES = 0.25  # the largest share of runs that an interval allows to collapse unseen


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def including(self, values: Iterable[float]) -> "Interval":
        ends = [self.low, self.high, *values]
        return Interval(self.value, min(ends), max(ends))


def difference_interval(
    differences: Scores, trials: float = math.inf, alpha: float = ALPHA
) -> Interval:
    """Return the interval of paired differences of rates, which may rest on fewer `trials`."""
    mean = float(differences.mean())
    if differences.shape[1] == 1:
        return Interval(mean, -1.0, 1.0)
    # Problems that all agree have no variance, yet this share could differ without being drawn.
    unseen = 1 - (alpha / 2) ** (1 / min(differences.shape[1], trials))
    return paired_interval(differences, alpha).including([mean - unseen, mean + unseen])


def paired_interval(differences: Scores, alpha: float = ALPHA) -> Interval:
    """Return the interval of paired differences on any scale."""
    return mean_interval(differences, alpha).including(_exact_ends(differences.mean(axis=0), alpha))


def mean_interval(scores: Scores, alpha: float = ALPHA) -> Interval:
    """Return Student's interval for scores of any scale."""
    mean = float(scores.mean())
    if scores.shape[1] == 1:
        return Interval(mean, -math.inf, math.inf)
    variance, quantile = _spread(scores, alpha)
    margin = quantile * math.sqrt(variance)
    return Interval(mean, mean - margin, mean + margin)


def unpaired_interval(ours: Interval, theirs: Interval) -> Interval:
    """Return the interval of two rates' difference, from their own (Newcombe's method)."""
    delta = ours.value - theirs.value
    below = math.hypot(ours.value - ours.low, theirs.high - theirs.value)
    above = math.hypot(ours.high - ours.value, theirs.value - theirs.low)
    return Interval(delta, delta - below, delta + above)


def rate_interval(scores: Scores, trials: float = math.inf, alpha: float = ALPHA) -> Interval:
    """Return Wilson's interval for a rate, at the effective size. It has a width at 0 and 1.

    `trials` caps that size.
    """
    rate = min(max(float(scores.mean()), 0.0), 1.0)
    if scores.shape[1] == 1:
        return Interval(rate, 0.0, 1.0)
    variance, quantile = _spread(scores, alpha)
    size = rate * (1 - rate) / variance if variance > 1e-15 and 0 < rate < 1 else scores.shape[1]
    shrink = quantile**2 / min(size, trials)
    centre = (rate + shrink / 2) / (1 + shrink)
    margin = math.sqrt(shrink * rate * (1 - rate) + shrink**2 / 4) / (1 + shrink)
    return Interval(
        rate, min(max(centre - margin, 0.0), rate), max(min(centre + margin, 1.0), rate)
    )


def seed_margin(scores: Scores, alpha: float = ALPHA) -> float:
    """Return the half-width of Student's interval over the seeds' means, which is 0 for one."""
    if (seeds := len(scores)) == 1:
        return 0
    return _quantile(seeds - 1, alpha) * math.sqrt(scores.mean(axis=1).var(ddof=1) / seeds)


def unseen_collapses(seeds: int, alpha: float = ALPHA) -> float:
    """Return the share of runs that may collapse, although none of so many seeds did.

    They would miss that share with a chance of 2 * `alpha`. One seed says nothing about runs.
    """
    return min(MOST_COLLAPSES, max(0, 1 - (2 * alpha) ** (1 / seeds))) if seeds > 1 else 0


def p_value(interval_at: Callable[[float], Interval]) -> float:
    """Return the smallest `alpha` at which the interval excludes zero, from 1e-12 up."""
    low, high = math.log(1e-12), 0.0
    for _ in range(40):
        interval = interval_at(math.exp(middle := (low + high) / 2))
        low, high = (middle, high) if interval.low <= 0 <= interval.high else (low, middle)
    return math.exp(high)


def _exact_ends(differences: Scores, alpha: float) -> list[float]:
    """Return the ends of McNemar's exact interval, where few problems differ.

    Differences of other sizes than 1 count as fractions or multiples of their typical size.
    """
    if (total := float(abs(differences).sum())) < 1e-9:
        return []
    unit = float((differences**2).sum()) / total
    wins, losses = (float(np.maximum(sign * differences, 0).sum()) / unit for sign in (1, -1))
    if wins + losses >= FEW_PROBLEMS:
        return []
    least = betaincinv(wins, losses + 1, alpha / 2) if wins else 0
    most = betaincinv(wins + 1, losses, 1 - alpha / 2) if losses else 1
    return [total / len(differences) * (2 * float(share) - 1) for share in (least, most)]


def _spread(scores: Scores, alpha: float) -> tuple[float, float]:
    """Return the variance of the table's mean, and the t quantile that goes with it."""
    seeds, problems = scores.shape
    by_problem = float(scores.mean(axis=0).var(ddof=1)) / problems
    if seeds == 1:
        return by_problem, _quantile(problems - 1, alpha)
    by_seed = float(scores.mean(axis=1).var(ddof=1)) / seeds
    residuals = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
    # Each of the two terms above contains this noise, and it must be counted once.
    noise = float((residuals**2).sum()) / ((seeds - 1) * (problems - 1) * scores.size)
    variance = max(by_seed - noise, 0) + max(by_problem - noise, 0) + noise
    uncertainty = by_seed**2 / (seeds - 1) + by_problem**2 / (problems - 1)
    freedom = variance**2 / uncertainty if uncertainty else math.inf
    return variance, _quantile(min(freedom, scores.size - 1), alpha)


def _quantile(freedom: float, alpha: float) -> float:
    return -float(stdtrit(freedom, alpha / 2))
