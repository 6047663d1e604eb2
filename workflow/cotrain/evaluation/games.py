"""Each judged solution as a game between the generator and the evaluator."""

from collections.abc import Iterable

from cotrain.core.tags import EVALUATOR, GENERATOR

START_RATING = 1500.0
K_FACTOR = 32.0


def outcome_name(right: bool, verdict: bool | None) -> str:
    """Name a cell in the table of truth against verdict, such as `wrong_accepted`."""
    judged = {True: "accepted", False: "rejected", None: "no_verdict"}[verdict]
    return f"{'right' if right else 'wrong'}_{judged}"


def winner(right: bool, verdict: bool | None) -> str | None:
    """Catching an error wins; any untrue or missing verdict loses; a true acceptance is a draw."""
    if verdict is not right:
        return GENERATOR
    return None if right else EVALUATOR


def elo(winners: Iterable[str | None]) -> dict[str, float]:
    """Return both roles' ratings after these games, in order."""
    lead = 0.0  # the generator's rating above the start; the evaluator is as far below
    for role in winners:
        score = 0.5 if role is None else float(role == GENERATOR)
        expected = 1 / (1 + 10 ** (-2 * lead / 400))
        lead += K_FACTOR * (score - expected)
    return {GENERATOR: START_RATING + lead, EVALUATOR: START_RATING - lead}
