"""95% intervals for the mean of a [seeds, problems] table of scores.

Seeds and problems are both random, and crossed: every seed meets the same problems. The variance
comes from the two-way analysis of variance, with Satterthwaite's degrees of freedom. With one seed,
only the problems' part can be seen. A single problem rules out no value.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Scores = NDArray[np.float64]


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def difference_interval(differences: Scores, trials: float = math.inf) -> Interval:
    """Return the interval of paired differences, which may rest on fewer `trials`."""
    mean = float(differences.mean())
    if differences.shape[1] == 1:
        return Interval(mean, -1.0, 1.0)
    variance, quantile = _spread(differences)
    # Problems that all agree have no variance, yet this share could differ without being drawn.
    unseen = 1 - 0.025 ** (1 / min(differences.shape[1], trials))
    margin = max(quantile * math.sqrt(variance), unseen)
    return Interval(mean, mean - margin, mean + margin)


def mean_interval(scores: Scores) -> Interval:
    """Return Student's interval for scores of any scale, or for their paired differences."""
    mean = float(scores.mean())
    if scores.shape[1] == 1:
        return Interval(mean, -math.inf, math.inf)
    variance, quantile = _spread(scores)
    margin = quantile * math.sqrt(variance)
    return Interval(mean, mean - margin, mean + margin)


def unpaired_interval(ours: Interval, theirs: Interval) -> Interval:
    """Return the interval of two rates' difference, from their own (Newcombe's method)."""
    delta = ours.value - theirs.value
    below = math.hypot(ours.value - ours.low, theirs.high - theirs.value)
    above = math.hypot(ours.high - ours.value, theirs.value - theirs.low)
    return Interval(delta, delta - below, delta + above)


def rate_interval(scores: Scores, trials: float = math.inf) -> Interval:
    """Return Wilson's interval for a rate, at the effective size. It has a width at 0 and 1.

    `trials` caps that size.
    """
    rate = min(max(float(scores.mean()), 0.0), 1.0)
    if scores.shape[1] == 1:
        return Interval(rate, 0.0, 1.0)
    variance, quantile = _spread(scores)
    size = rate * (1 - rate) / variance if variance > 1e-15 else scores.shape[1]
    shrink = quantile**2 / min(size, trials)
    centre = (rate + shrink / 2) / (1 + shrink)
    margin = math.sqrt(shrink * rate * (1 - rate) + shrink**2 / 4) / (1 + shrink)
    return Interval(
        rate, min(max(centre - margin, 0.0), rate), max(min(centre + margin, 1.0), rate)
    )


def _spread(scores: Scores) -> tuple[float, float]:
    """Return the variance of the table's mean, and the t quantile that goes with it."""
    seeds, problems = scores.shape
    by_problem = float(scores.mean(axis=0).var(ddof=1)) / problems
    if seeds == 1:
        return by_problem, _quantile(problems - 1)
    by_seed = float(scores.mean(axis=1).var(ddof=1)) / seeds
    residuals = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
    # Each of the two terms above contains this noise, and it must be counted once.
    noise = float((residuals**2).sum()) / ((seeds - 1) * (problems - 1) * scores.size)
    variance = max(by_seed - noise, 0) + max(by_problem - noise, 0) + noise
    uncertainty = by_seed**2 / (seeds - 1) + by_problem**2 / (problems - 1)
    freedom = variance**2 / uncertainty if uncertainty else math.inf
    return variance, _quantile(min(freedom, scores.size - 1))


def _quantile(freedom: float) -> float:
    return float(stdtrit(freedom, 0.975))
