"""TTRL: Zuo et al. 2025, arXiv 2504.16084.

The source trains on the test questions themselves, as `train.questions: test` does. By default, it
trains on the training split like every arm.
"""

from typing import ClassVar

from cotrain.config.training import Labels
from cotrain.methods.grpo import Grpo, OutcomeRewards


class Agreement(OutcomeRewards):
    right: float = 1
    """For the majority's answer."""
    block: float = 0
    """Otherwise, for each of `<think>` and `<answer>` that appears exactly once."""


class Ttrl(Grpo):
    """GRPO without gold answers: the majority of its own samples is the label (TTRL)."""

    class Options(Grpo.Options):
        rewards: Agreement = Agreement()

    label_sources: ClassVar[tuple[Labels, ...]] = ("vote", "gold", "judge")
