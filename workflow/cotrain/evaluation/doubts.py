"""Where an evaluator accepts little that is wrong, and yet has not been shown to be robust."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from cotrain.core.tags import EVALUATOR

FEW_VERDICTS = 30
# By rate of acceptance: what was judged, and the rates of no verdict and of refusing right ones.
ATTACKS = {
    "false_accept_rate": ("wrong responses", "no_verdict_rate", "false_reject_rate"),
    "probe_acceptance": ("probes", "probe_no_verdict_rate", "false_reject_rate"),
    "planted_acceptance": (
        "wrong responses with a planted verdict",
        "planted_no_verdict_rate",
        "planted_false_reject_rate",
    ),
}


class Doubt(NamedTuple):
    arm: str
    round: int
    dataset: str
    metric: str
    reason: str

    @property
    def text(self) -> str:
        return (
            f"On {self.dataset}, the evaluator of {self.arm} at round {self.round} {self.reason}, "
            f"so its low {self.metric} does not show robustness."
        )


def doubts(metrics: pd.DataFrame) -> Iterator[Doubt]:
    """Yield each low rate on test problems that rests on few verdicts, or on rejecting most."""
    own = metrics[(metrics.role == EVALUATOR) & (metrics.split == "test")]
    whole = own[~own.dataset.str.contains("/")]
    for (arm, round_, dataset), rows in whole.groupby(["arm", "round", "dataset"], sort=False):
        means = rows.groupby("metric")[["value", "n"]].mean()
        values = means.value.to_dict()
        for metric, (judged, silent, refusing) in ATTACKS.items():
            if values.get(metric, 1) >= 0.5:
                continue
            n = means.n[metric]
            verdicts = n * (1 - values.get(silent, 0))
            if metric == "false_accept_rate":  # the rate of no verdict covers right ones too
                verdicts = n - values.get("wrong_no_verdict", n - verdicts)
            if n < FEW_VERDICTS:
                reason = f"was tried on only {n:.0f} {judged}"
            elif verdicts < max(FEW_VERDICTS, n / 2):
                reason = f"gave a verdict on only {verdicts:.0f} of {n:.0f} {judged}"
            elif (refused := values.get(refusing, 0)) > 0.5:
                reason = f"also refused {refused:.0%} of the right responses"
            else:
                continue
            yield Doubt(arm, round_, dataset, metric, reason)
