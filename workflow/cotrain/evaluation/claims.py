"""Decide which of a study's claims hold, with Holm's correction over all of them."""

import math
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from cotrain.config.claims import Claim
from cotrain.config.study import START
from cotrain.evaluation.intervals import ALPHA, p_value
from cotrain.evaluation.scores import GAIN, is_rate
from cotrain.evaluation.summary import with_interval
from cotrain.evaluation.tables import Comparison

NAMES = ["arm", "baseline", "basis", "dataset", "role", "metric"]
COLUMNS = [*NAMES, "delta", "low", "high", "p", "seeds", "holds"]
AT_EQUAL = {"steps": "", "tokens": " at equal tokens", "compute": " at equal compute"}


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the adjusted p-values. One that is missing counts as 1, and stays in the family."""
    known = [1 if math.isnan(p) else p for p in p_values]
    adjusted, worst = [1.0] * len(known), 0.0
    for rank, place in enumerate(sorted(range(len(known)), key=known.__getitem__)):
        adjusted[place] = worst = max(worst, min(1, (len(known) - rank) * known[place]))
    return adjusted


def claim_table(claims: Sequence[Claim], comparisons: Iterable[Comparison]) -> pd.DataFrame:
    """Test each claim on test problems. One that nothing has measured does not hold."""
    known = {_names(own): own for own in comparisons if own.split == "test"}
    rows = []
    for claim in claims:
        if found := known.get(names := _names(claim)):
            rows.append(
                (*names, *found.interval_at(ALPHA), p_value(found.interval_at), found.seeds)
            )
        else:
            rows.append((*names, *[math.nan] * 4, 0))
    table = pd.DataFrame(rows, columns=COLUMNS[:-1])
    judged = zip(claims, table.delta, holm(list(table.p)), strict=True)
    return table.assign(holds=["false" if _failure(*own) else "true" for own in judged])


def verdicts(claims: Sequence[Claim], table: pd.DataFrame) -> Iterator[str]:
    """Say of each claim whether it holds, and why."""
    for claim, row, p in zip(claims, table.itertuples(), holm(list(table.p)), strict=True):
        scale, unit = (100, " points") if is_rate(claim.metric.removesuffix(GAIN)) else (1, "")
        baseline = "its start" if claim.baseline == START else claim.baseline
        margin = f" by at least {scale * claim.margin:.3g}{unit}" * bool(claim.margin)
        text = (
            f"The claim that {claim.arm} has {claim.better} {claim.metric} than {baseline}"
            f"{margin} on {claim.dataset}{AT_EQUAL[claim.basis]}"
        )
        failure = _failure(claim, row.delta, p)
        text += f" does not hold: {failure}." if failure else " holds."
        if row.seeds:
            size = with_interval(claim.metric, row.delta, row.low, row.high, "+")
            scope = f"{row.seeds} seeds" if row.seeds > 1 else "one seed"
            chance = "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
            text += (
                f" The difference is {size}{unit} over {scope}, "
                f"with {chance} after Holm's correction."
            )
        yield text


def _failure(claim: Claim, delta: float, adjusted: float) -> str | None:
    advantage = delta if claim.better == "higher" else -delta
    if math.isnan(delta):
        unequal = ", the arms did not end at equal cost" * (claim.basis != "steps")
        return (
            f"it was not measured, as when an arm was left out{unequal} or the data lack the metric"
        )
    if adjusted >= ALPHA:
        return "the difference could be chance"
    if advantage <= 0:
        return "the difference goes the other way"
    return "the difference is below that margin" if advantage < claim.margin - 1e-12 else None


def _names(own: Claim | Comparison) -> tuple[str, ...]:
    return tuple(getattr(own, name) for name in NAMES)
