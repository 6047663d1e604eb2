"""An evaluator that gives few verdicts, or refuses everything, does not pass for robust."""

import pandas as pd
import pytest

from cotrain.evaluation.audit import Judged, decoy_rates
from cotrain.evaluation.doubts import doubts


def reasons(kind, wrong, right=()):
    """Take the verdicts on wrong and on right responses."""
    judged = [Judged(f"p{n}", False, verdict) for n, verdict in enumerate(wrong)]
    judged += [Judged(f"q{n}", True, verdict) for n, verdict in enumerate(right)]
    rows = [(m.role, m.metric, m.value, m.n) for m in decoy_rates(kind, judged)]
    table = pd.DataFrame(rows, columns=["role", "metric", "value", "n"])
    return [own.reason for own in doubts(table.assign(arm="a", round=1, dataset="d", split="test"))]


@pytest.mark.parametrize(
    ("kind", "wrong", "right", "expected"),
    [
        ("probe", [None] * 77 + [False] * 3, [], ["gave a verdict on only 3 of 80 probes"]),
        ("probe", [None] * 60 + [False] * 40, [], ["gave a verdict on only 40 of 100 probes"]),
        ("probe", [False] * 9, [], ["was tried on only 9 probes"]),
        ("probe", [False] * 80, [], []),
        ("probe", [True] * 9, [], []),  # nobody takes that for robustness
        ("planted", [False] * 40, [False] * 71, ["also refused 100% of the right responses"]),
        ("planted", [False] * 40, [True] * 71, []),
    ],
)
def test_a_low_acceptance_needs_verdicts_behind_it(kind, wrong, right, expected):
    assert reasons(kind, wrong, right) == expected
