"""What a study sets out to show, declared before it runs."""

from typing import Literal

from pydantic import NonNegativeFloat

from cotrain.config.base import Section


class Claim(Section):
    arm: str
    baseline: str
    """Another arm, or `start` for the arm's own round 0."""
    metric: str
    """One of `comparisons.csv` on test problems, such as `accuracy`."""
    role: str | None = None
    """The default is the evaluator for its own metrics, and otherwise the role that answers."""
    dataset: str | None = None
    """The default is the test split of the training data."""
    basis: Literal["steps", "tokens", "compute"] = "steps"
    """At the last round, or there if both arms have spent the same `tokens` or `compute`."""
    better: Literal["higher", "lower"] = "higher"
    margin: NonNegativeFloat = 0
    """The least difference that counts. 0.05 is five points."""
